"""An existing repo as Fleet sees it, mistakes included."""
