"""Import: translate an existing repo, factor it into a spec, and prove that it deploys the same."""
