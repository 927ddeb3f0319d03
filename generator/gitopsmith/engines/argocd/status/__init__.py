"""How far Argo CD has got with each deployment."""
