"""scripts/acceptance: k3mesh on real machines, with a report that is fit to send."""
