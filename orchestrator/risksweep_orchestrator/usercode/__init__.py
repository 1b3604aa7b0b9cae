"""The user's own code: finding it, hashing it, and sending it by value to workers."""
