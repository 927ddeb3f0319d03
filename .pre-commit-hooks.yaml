- id: gitopsmith-check
  name: generated files match the spec
  description: Fail if `gitopsmith generate` would change anything.
  entry: gitopsmith generate --check
  language: python
  pass_filenames: false
  # A spec can read any file, and a deleted file matches no pattern.
  always_run: true
