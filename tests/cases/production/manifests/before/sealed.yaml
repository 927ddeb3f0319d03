apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: signing-key
  annotations:
    sealedsecrets.bitnami.com/namespace-wide: "true"
spec:
  encryptedData:
    key: AgBy3i4OJSWK+PiTySYZZA9rO43cGDEq/8Zs0Rk1e3+Qw7dXk0m9yLw5bT2n1v6Hc8uJpA4fKxN0eRgM7sYiD3oWlB5tVhC9aZ+/Ug==
  template:
    data:
      signing.conf: key = {{ index . "key" }}
