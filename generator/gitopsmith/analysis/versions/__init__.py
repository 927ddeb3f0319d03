"""The versions of charts and images that deployments run."""
