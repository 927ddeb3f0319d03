"""The files around a spec: starting a repo, keeping those files current, and leaving."""
