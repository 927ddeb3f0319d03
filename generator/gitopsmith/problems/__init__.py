"""What can be wrong, and how that is told without showing a secret."""
