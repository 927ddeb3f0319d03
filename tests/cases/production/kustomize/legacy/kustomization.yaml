commonAnnotations:
  example.com/patched: "true"
