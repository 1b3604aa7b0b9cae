"""Sweeps whose driver runs on a cluster, through Ray Jobs."""
