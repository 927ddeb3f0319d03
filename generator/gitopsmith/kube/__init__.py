"""What Kubernetes itself defines. Nothing here knows a spec or an engine."""
