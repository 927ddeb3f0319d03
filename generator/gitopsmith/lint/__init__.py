"""Check any Fleet or Argo CD repo for what will go wrong on a cluster."""
