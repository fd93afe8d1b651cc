"""The pod network: installing it, and proving that it works and opens nothing."""
