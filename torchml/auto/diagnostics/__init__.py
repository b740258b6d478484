"""How far a model can be trusted, and what it depends on."""
