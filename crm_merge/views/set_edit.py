"""Editing a set: removing records, splitting it, adding a record, and reopening it."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_POST

from crm_merge import access
from crm_merge.actions import edit_sets
from crm_merge.errors import MergeRefused
from crm_merge.models import DuplicateSet
from crm_merge.queries import record_names
from crm_merge.queries.queue import candidates
from crm_merge.views.base import cleaned, error_page, find, page, page_url, redirect_to
from crm_merge.views.formatting import distinguishing_values
from crm_merge.views.forms import QueueForm, SearchForm

_MOST_FOUND = 10


@page("review")
@require_http_methods(["GET", "HEAD", "POST"])
def edit_set(request: HttpRequest, pk: int) -> HttpResponse:
    duplicate_set = find(access.visible_sets(request.user), pk)
    schema, refusal = duplicate_set.schema, None
    filters = QueueForm(request, schema).chosen
    set_url = page_url("set", schema, pk, **filters)
    if not duplicate_set.is_live:
        return redirect_to(request, set_url)
    if request.method == "POST":
        try:
            return _change(request, duplicate_set, filters)
        except MergeRefused as error:
            refusal = str(error)
    search = SearchForm(request.GET, prefix="add")
    text = cleaned(search)["q"]
    keys = schema.table.keys(duplicate_set.member_pks())
    members = _record_rows(
        duplicate_set, record_names.records_by_key(schema, keys, request.user).values()
    )
    found = candidates(duplicate_set, text, request.user, _MOST_FOUND) if text else []
    elsewhere = edit_sets.keys_in_live_sets(schema, found, user=request.user)
    context = {
        "schema": schema,
        "section": "sets",
        "set": duplicate_set,
        "set_url": set_url,
        "filters": filters,
        "refusal": refusal,
        "shown": "\n".join(keys),
        "members": [members.get(key, {"key": key}) for key in keys],
        "search": search,
        "text": text,
        "found": [
            record | {"elsewhere": key in elsewhere}
            for key, record in _record_rows(duplicate_set, found).items()
        ],
    }
    return render(request, "crm_merge/fix.html", context)


def _change(request: HttpRequest, current: DuplicateSet, filters: dict[str, str]) -> HttpResponse:
    post, user, made = request.POST, request.user, None
    if "add" in post:
        edit_sets.add_record(current, post["add"], user=user)
        notice = _("The record was added.")
    else:
        leaving = post.getlist("take_out") or post.getlist("leaving")
        shown = post.get("shown", "").splitlines()
        made = edit_sets.split(current, leaving, shown=shown, user=user)
        notice = _("The record was taken out.")
        if made:
            notice = _("The set was split. The records that you chose are now set %d.") % made.pk
    current.refresh_from_db()
    target = made if made and not current.is_live else current
    return redirect_to(request, page_url("set", None, target.pk, **filters), notice)


def _record_rows(duplicate_set: DuplicateSet, records: Any) -> dict[str, dict[str, Any]]:
    records, key = list(records), duplicate_set.schema.table.key
    return {
        key(r.pk): {"key": key(r.pk), "name": name, "particulars": distinguishing_values([r], name)}
        for r, name in zip(records, record_names.names_of(records), strict=True)
    }


@page("review")
@require_POST
def reopen(request: HttpRequest, pk: int) -> HttpResponse:
    duplicate_set = find(access.visible_sets(request.user), pk)
    filters = QueueForm(request, duplicate_set.schema).chosen
    try:
        edit_sets.reopen(duplicate_set, user=request.user)
    except MergeRefused as refusal:
        if refusal.code == DuplicateSet.State.MERGED:
            return redirect_to(request, page_url("set", None, pk, **filters, late=1))
        return error_page(request, _("This set cannot be reopened"), str(refusal), 409)
    return redirect_to(
        request, page_url("set", None, pk, **filters), _("This set is open for review again.")
    )
