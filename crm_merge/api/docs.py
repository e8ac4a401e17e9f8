"""The OpenAPI document and its Swagger UI page, which needs no CDN."""

from functools import cache
from importlib.resources import files
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe
from django.views.static import serve

from crm_merge.api.endpoint import Endpoint, operation

ASSETS = ("swagger-ui-bundle.js", "swagger-ui.css")


class SchemaView(Endpoint):
    routes: tuple[Any, ...] = ()

    @operation("schema", needs=())
    def get(self) -> Any:
        document = _document(self.routes)
        return document | {"servers": [{"url": self.request.path.removesuffix("/schema/")}]}


@cache
def _document(routes: tuple[Any, ...]) -> dict[str, Any]:
    from crm_merge.api.openapi import generate  # Slow to import, and seldom needed.

    return generate(list(routes))


@login_required
@never_cache
@csrf_protect
@require_safe
def page(request: HttpRequest) -> HttpResponse:
    header = settings.CSRF_HEADER_NAME.removeprefix("HTTP_").replace("_", "-")
    return render(request, "crm_merge/api_docs.html", {"csrf_header": header})


@login_required
@gzip_page
@require_safe
def asset(request: HttpRequest, name: str) -> HttpResponseBase:
    """Serve a Swagger UI file, so that a host needs no sidecar app in `INSTALLED_APPS`."""
    if name not in ASSETS:
        raise Http404
    folder = files("drf_spectacular_sidecar") / "static/drf_spectacular_sidecar/swagger-ui-dist"
    return serve(request, name, str(folder))
