"""Where a value came from, what it has overridden, and who uses it."""
