"""spec → plan → execute → store → analysis → report, tracking. `pipeline` joins them."""
