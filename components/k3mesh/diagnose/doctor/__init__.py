"""`k3mesh doctor`: one round of gathering, then verdicts that are pure functions of what was gathered."""
