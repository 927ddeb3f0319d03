"""Import from Fleet. `importing.model.Importer` says what `translate` and `observe` do."""
