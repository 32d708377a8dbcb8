"""The service layer. Its own layers, and the direction of their imports, are listed in `pyproject.toml`."""
