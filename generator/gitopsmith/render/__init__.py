"""The Kubernetes objects that clusters get, through real helm and kustomize."""
