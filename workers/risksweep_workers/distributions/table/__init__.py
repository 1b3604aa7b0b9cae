"""The user's own rows, in place of a known population: `kind: file`."""
