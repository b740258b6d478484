"""Small networks, several trained together."""
