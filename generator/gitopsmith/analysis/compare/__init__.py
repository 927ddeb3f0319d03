"""What differs between two estates."""
