"""What is a secret, and where one stands in a text, a tree or a file."""
