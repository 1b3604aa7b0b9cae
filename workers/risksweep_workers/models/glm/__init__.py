"""Generalised linear models: a fixed function of a linear one."""
