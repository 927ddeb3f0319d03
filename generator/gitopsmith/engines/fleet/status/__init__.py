"""How far Fleet has got with each deployment."""
