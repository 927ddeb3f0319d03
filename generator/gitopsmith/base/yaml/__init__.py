"""YAML as Go's tools read it: in with positions, out with one quoting rule."""
