"""Generate a DRY Rancher Fleet or Argo CD repo from one spec."""
