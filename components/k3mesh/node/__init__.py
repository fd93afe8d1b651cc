"""What runs on a host, as root: standard library only, Python 3.9, and nothing of the rest of k3mesh.

It arrives over SSH and runs from memory. A verb is a public function of one of these modules, with JSON in and out.
"""
