"""`scripts/test --safeguards`: each safeguard is taken out in turn, and a quick test must notice."""
