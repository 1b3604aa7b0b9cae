"""Kernel machines, and the kernels that they may use."""
