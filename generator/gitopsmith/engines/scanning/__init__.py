"""What the engines share to read an existing repo, and to find its faults."""
