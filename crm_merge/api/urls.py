"""The API's URLs. `crm_merge.urls` includes them under api/."""

from importlib import import_module

from django.urls import path, re_path

from crm_merge import hooks
from crm_merge.api import (
    clean_ups,
    conversions,
    docs,
    imports,
    list_checks,
    matches,
    merges,
    records,
    report,
    review_files,
    rules,
    runs,
    scans,
    sets,
    team,
)
from crm_merge.api.endpoint import NoRoute

app_name = "api"

_MODULES = [
    sets,
    team,
    review_files,
    list_checks,
    matches,
    merges,
    conversions,
    records,
    imports,
    scans,
    runs,
    clean_ups,
    rules,
    report,
    *map(import_module, hooks.get("api_urls")),
]
routes = tuple(route for module in _MODULES for route in module.urlpatterns)

# The JSON 404 covers only our own prefixes: a host that includes us at its root may have an api/.
_PREFIXES = "|".join(sorted({str(route.pattern).partition("/")[0] for route in routes}))

urlpatterns = [
    *routes,
    path("schema/", docs.SchemaView.as_view(routes=routes), name="schema"),
    path("docs/", docs.page, name="docs"),
    path("docs/<str:name>", docs.asset, name="docs_asset"),
    re_path(rf"^(?:{_PREFIXES})(?:/|$)", NoRoute.as_view(), name="no_route"),
]
