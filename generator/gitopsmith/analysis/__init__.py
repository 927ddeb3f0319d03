"""Questions about an estate, each answered once for all commands."""
