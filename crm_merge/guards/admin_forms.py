"""Refusing an admin form that was opened before a merge or an undo of one of its records.

Saving it would write the old values over the merged ones. Each form carries a hidden, signed token
of when its records were last merged or unmerged. The two views are wrapped on ModelAdmin itself, so
that a host's admin needs no mixin; a page with no registered record is left as it is.
"""

import re
from collections.abc import Callable, Iterator
from copy import copy
from datetime import datetime
from functools import partial, wraps
from typing import Any

from django.contrib.admin import ModelAdmin
from django.core import signing
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html
from django.utils.translation import gettext as _

from crm_merge.registry import schema_labelled, schemas
from crm_merge.schema.schema import Schema
from crm_merge.storage import journal, reads

FIELD = "_crm_merge_opened"
_CSRF_INPUT = re.compile(rb'<input[^>]* name="csrfmiddlewaretoken"[^>]*>')

#: By model label and text key, the time of a record's last merge or undo; "" if it has had none.
Versions = dict[str, dict[str, str]]


def install() -> None:
    for name in ("changeform_view", "changelist_view"):
        if not getattr(view := getattr(ModelAdmin, name), "guarded", False):
            setattr(ModelAdmin, name, _guard(view))


def _guard(view: Any) -> Any:
    @wraps(view)
    def guarded(model_admin: Any, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        started, token = timezone.now(), request.POST.get(FIELD)
        in_list = view.__name__ == "changelist_view"
        saving = "_save" in request.POST if in_list else "_saveasnew" not in request.POST
        if token and saving:
            # The records stay locked until they are saved, so no merge can come between.
            with transaction.atomic():
                stale = _stale_records(token)
                checked = model_admin if stale == set() else _with_failing_forms(model_admin, stale)
                response = view(checked, request, *args, **kwargs)
        else:
            response, token = view(model_admin, request, *args, **kwargs), None
        # A form that is shown again with errors keeps its original token.
        if getattr(response, "context_data", None) and (
            token := token or _token(response, started)
        ):
            response.add_post_render_callback(partial(_add_hidden_input, token))
        return response

    guarded.guarded = True  # type: ignore[attr-defined]
    return guarded


def _keys(record: Any) -> Iterator[tuple[Schema, str]]:
    """Yield the record's key in each registered model that shares a table with it."""
    for schema in schemas() if isinstance(record, Model) and not record._state.adding else ():
        table = schema.table
        if isinstance(record, table.concrete):
            yield schema, table.key(table.pk_of({n: getattr(record, n) for n in table.pk_names}))
        elif issubclass(table.concrete, record._meta.concrete_model):
            yield schema, table.key(record.pk)


def _edited_records(context: dict[str, Any]) -> Iterator[Any]:
    formsets = [inline.formset for inline in context.get("inline_admin_formsets", ())]
    formsets.append(getattr(context.get("cl"), "formset", None))
    yield context.get("original")
    for formset in formsets:
        yield from (getattr(form, "instance", None) for form in getattr(formset, "forms", ()))


def _token(response: Any, started: datetime) -> str | None:
    keys: dict[Schema, list[str]] = {}
    for record in _edited_records(response.context_data):
        for schema, key in _keys(record):
            keys.setdefault(schema, []).append(key)
    versions: Versions = {}
    for schema, own in keys.items():
        times = journal.last_changed(schema, own)
        # The page may have read a record just before a merge that has ended since.
        seen = {key: t for key, t in times.items() if not started < t <= timezone.now()}
        versions[schema.label] = {key: str(seen.get(key, "")) for key in own}
    return signing.dumps(versions, salt=FIELD, compress=True) if versions else None


def _add_hidden_input(token: str, response: Any) -> None:
    """Insert the token after the CSRF input, which every admin template and theme has."""
    hidden = format_html('<input type="hidden" name="{}" value="{}">', FIELD, token).encode()
    response.content = _CSRF_INPUT.sub(lambda found: found[0] + hidden, response.content)


def _stale_records(token: str) -> set[tuple[Schema, str]] | None:
    """Lock the form's records and return the changed ones, or None if the token is invalid."""
    try:
        versions: Versions = signing.loads(token, salt=FIELD)
    except signing.BadSignature:
        return None
    stale = set()
    for label, opened in sorted(versions.items()):
        if schema := schema_labelled(label):
            reads.rows_by_pk(schema.table, map(schema.table.pk, opened), lock=True)
            times = journal.last_changed(schema, list(opened))
            stale |= {(schema, key) for key in opened if str(times.get(key, "")) != opened[key]}
    return stale


def _with_failing_forms(model_admin: Any, stale: set[tuple[Schema, str]] | None) -> Any:
    """A copy of the admin whose forms fail validation, so that what was typed stays on the page."""

    def edits_stale_row(form: Any) -> bool:
        return form.has_changed() and (stale is None or not stale.isdisjoint(_keys(form.instance)))

    def get_form(*args: Any, **kwargs: Any) -> Any:
        return _with_error(model_admin.get_form(*args, **kwargs), lambda form: True)

    def get_changelist_form(*args: Any, **kwargs: Any) -> Any:
        return _with_error(model_admin.get_changelist_form(*args, **kwargs), edits_stale_row)

    failing = copy(model_admin)
    failing.get_form, failing.get_changelist_form = get_form, get_changelist_form
    return failing


def _with_error(form_class: Any, applies: Callable[[Any], bool]) -> Any:
    def full_clean(form: Any) -> None:
        form_class.full_clean(form)
        if form.is_bound and applies(form):
            sentence = _(
                "Nothing was saved. Duplicates were merged, or a merge was undone, after you "
                "opened this page, so saving it would overwrite newer values."
            )
            link = _("Open the page again, and repeat your changes there.")
            error = format_html('{} <a href="" target="_blank">{}</a>', sentence, link)
            form.add_error(None, error)

    subclass: Any = type(form_class)(form_class.__name__, (form_class,), {"full_clean": full_clean})
    subclass.base_fields = form_class.base_fields
    return subclass
