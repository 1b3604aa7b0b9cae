"""From stored rows to tables and curves."""
