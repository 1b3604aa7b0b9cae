"""From the user's table to the records that workers split. Readers load their libraries late."""
