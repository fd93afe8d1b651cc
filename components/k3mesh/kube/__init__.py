"""The Kubernetes API, through a server, and Helm's records."""
