"""Replace the tokens, and the CA that signs clients' certificates."""
