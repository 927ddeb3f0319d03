"""What `lint` and `check` share: how findings are silenced, and how they are printed."""
