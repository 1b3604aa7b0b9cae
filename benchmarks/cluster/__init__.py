"""Scaling measurements, and a soak test on a real cluster of several nodes on this machine."""
