"""Ways to look at an estate before it is pushed."""
