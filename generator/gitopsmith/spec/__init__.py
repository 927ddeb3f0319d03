"""The spec: its format, and reading it with the place of every node."""
