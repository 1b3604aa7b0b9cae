"""How often `diagnose` is right: python -m benchmarks.verdicts."""
