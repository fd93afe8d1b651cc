"""The mesh, and probes of the network."""
