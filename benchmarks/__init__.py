"""Time gitopsmith beside its peers. See docs/performance.md."""
