"""What every floor uses: YAML, places in files, trees, globs and limits."""
