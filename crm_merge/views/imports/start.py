"""The first page: upload files, confirm several at once, and see past imports and sources."""

from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from crm_merge.actions import uploads
from crm_merge.actions.imports import visible_imports
from crm_merge.errors import Refused
from crm_merge.imports.uploads import drafts
from crm_merge.models import Upload
from crm_merge.schema.schema import Schema
from crm_merge.views.base import as_id, page, page_url, redirect_to
from crm_merge.views.formatting import plural
from crm_merge.views.imports import proposals
from crm_merge.views.imports.base import import_view, show

State = Upload.State

MAX_FILES = 10
IMPORTS_PER_PAGE = 20
_LISTED = 50
_BUSY = (State.PREVIEWING, State.QUEUED, State.RUNNING, State.STORED)
#: What a request may hold besides its files.
_ENVELOPE_BYTES = 10_000


def kinds(allowed: list[Schema]) -> list[tuple[str, str]]:
    """Return the options of a menu of models."""
    return [(s.label.lower(), plural(s)) for s in allowed]


def posted_schema(request: HttpRequest) -> Schema | None:
    if not (label := request.POST.get("model")):
        return None
    if not (schema := _importable(request, label)):
        raise PermissionDenied(_("You may not import this kind of record."))
    return schema


def _importable(request: HttpRequest, label: str) -> Schema | None:
    allowed = uploads.importable(request.user)
    return next((schema for schema in allowed if schema.label.lower() == label.lower()), None)


@import_view()
@csrf_exempt
def start(request: HttpRequest) -> HttpResponse:
    """Refuse an oversized upload early. `_start` checks the CSRF token, which reads the body."""
    length = request.headers.get("Content-Length", "")
    if length.isdecimal() and float(length) > (drafts.MAX_MEGABYTES << 20) + _ENVELOPE_BYTES:
        raise Refused(drafts.too_large())
    return _start(request)


@page("import")
@require_http_methods(["GET", "HEAD", "POST"])
def _start(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _receive(request)
    allowed = uploads.importable(request.user)
    own = _with_plurals(uploads.uploads_of(request.user).defer("sample").order_by("-pk")[:_LISTED])
    return show(
        request,
        "start",
        kinds=kinds(allowed),
        uploads=own,
        ready=[upload for upload in own if upload.state == State.READY],
        is_busy=any(upload.state in _BUSY for upload in own),
        megabytes=drafts.MAX_MEGABYTES,
        most_bytes=drafts.MAX_MEGABYTES << 20,
        too_large=drafts.too_large(),
        proposals=[proposals.waiting(request.user, schema) for schema in allowed],
        **_past(request),
    )


def _past(request: HttpRequest) -> dict[str, Any]:
    files = visible_imports(request.user)
    latest = (
        files.order_by()
        .values("source", "content_type", "mapping_owner")
        .annotate(latest=Max("pk"))
    )
    listed = files.defer("columns", "labels", "names").select_related("source", "user")
    pages = Paginator(listed.order_by("-pk"), IMPORTS_PER_PAGE)
    imports = pages.get_page(request.GET.get("page"))
    imports.object_list = _with_plurals(imports.object_list)
    sources = listed.filter(pk__in=latest.values("latest")).order_by("-pk")[:_LISTED]
    return {"imports": imports, "sources": _with_plurals(sources)}


def _with_plurals(rows: Iterable[Any]) -> list[Any]:
    """Give each row its model's name, which a template cannot reach."""
    for row in (listed := list(rows)):
        row.plural = row.schema.model._meta.verbose_name_plural
    return listed


def _receive(request: HttpRequest) -> HttpResponse:
    files, chosen, received = request.FILES.getlist("file"), posted_schema(request), []
    if not files:
        raise Refused(_("Choose a file."))
    if len(files) > MAX_FILES:
        raise Refused(_("Upload at most %d files at a time.") % MAX_FILES)
    # The model whose pages the user came from is only the first guess.
    schema = chosen or _importable(request, request.GET.get("model", ""))
    for file in files:
        try:
            received.append(uploads.receive(file, schema, is_guess=not chosen, user=request.user))
        except Refused as refusal:
            messages.error(request, f"{file.name}: {refusal}", fail_silently=True)
    if len(files) == len(received) == 1:
        return redirect_to(request, page_url("upload", None, received[0].pk))
    return redirect_to(request, page_url("import", None))


@import_view()
@page("import")
@require_POST
def confirm_all(request: HttpRequest) -> HttpResponse:
    """Import the uploads whose previews the list showed."""
    pairs = (text.partition(":") for text in request.POST.getlist("upload")[:_LISTED])
    seen = {as_id(pk) or 0: as_id(revision) or 0 for pk, _colon, revision in pairs}
    own = uploads.uploads_of(request.user).filter(pk__in=seen).defer("sample", "report")
    for upload in (upload for upload in own.order_by("pk") if upload.is_editable):
        try:
            uploads.confirm(upload, seen[upload.pk], user=request.user)
        except Refused as refusal:
            messages.error(request, f"{upload.name}: {refusal}", fail_silently=True)
    return redirect_to(request, page_url("import", None))
