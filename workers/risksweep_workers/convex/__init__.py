"""Minimisers of convex objectives that are linear in θ. They know nothing of trials or cells."""
