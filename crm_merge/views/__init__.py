"""The pages for people who review duplicates: thin fronts on `actions` and `queries`."""

#: The URL modules that optional apps have added.
URL_MODULES: list[str] = []


def add_pages(module: str) -> None:
    """For an optional app's `ready()`: serve that module's `urlpatterns` among the pages."""
    if module not in URL_MODULES:
        URL_MODULES.append(module)
