"""A stand-in for pulumi-hcloud's plugin, on the official Python client. It only ever calls the API double."""
