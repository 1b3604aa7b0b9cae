"""Fully connected networks: their settings, their arithmetic, and the best of each class."""
