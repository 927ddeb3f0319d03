"""The generated folder on disk. No other code changes it."""
