"""risksweep's speed, as a ratio to peers that do the same jobs on the same cores."""
