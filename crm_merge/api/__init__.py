"""The REST API. Its routes are public, and its Python names are not."""

#: The URL modules that optional apps have added.
URL_MODULES: list[str] = []


def add_routes(module: str) -> None:
    """For an optional app's `ready()`: serve that module's `urlpatterns` as part of the API."""
    if module not in URL_MODULES:
        URL_MODULES.append(module)
