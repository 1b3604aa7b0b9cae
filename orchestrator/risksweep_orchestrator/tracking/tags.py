"""The tags by which our runs are found again. Filters match only values that we choose."""

SWEEP = "risksweep.sweep"  # the manifest's id, on every run
KIND = "risksweep.kind"  # sweep, curve or job
UPDATED = "risksweep.updated"  # when a parent run was last opened, in UTC
DIGEST = "risksweep.digest"  # of all that a child run holds
