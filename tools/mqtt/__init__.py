"""How the tools speak to cameras: they parse what is sent, publish, and ask."""
