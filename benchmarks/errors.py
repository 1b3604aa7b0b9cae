class BenchmarkError(Exception):
    """A run that no ratio may be drawn from."""
