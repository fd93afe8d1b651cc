"""The WireGuard mesh and its roster."""
