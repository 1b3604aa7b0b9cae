"""The output folder, which is the record of a sweep."""
