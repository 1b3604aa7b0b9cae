"""From a spec to cells, and from the jobs that are missing to batches."""
