"""Import from Argo CD. docs/reference/import.md says what becomes of each part of a repo."""
