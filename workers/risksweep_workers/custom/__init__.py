"""Adapters that make the user's own code a model, a distribution, a target or a loss."""
