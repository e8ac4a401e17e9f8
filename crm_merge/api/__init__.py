"""The REST API. Its routes are public, and its Python names are not."""
