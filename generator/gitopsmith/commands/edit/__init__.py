"""Edit the spec in place: change a few characters, prove the result, and only then write."""
