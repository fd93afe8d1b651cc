"""Tests of k3mesh, and the lab that they run on."""
