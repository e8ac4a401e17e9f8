"""Removing an erased, deleted or expired person from what imports have stored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import F

from crm_merge.contacts.digests import digests_of
from crm_merge.contacts.mentions import Mentions
from crm_merge.contacts.models import ImportedFile, ImportedRow
from crm_merge.contacts.source_ids import erased_key, id_in
from crm_merge.contacts.uploads.erasure import erase_from_uploads
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks

ERASED = "(erased)"
_PERSONAL = ("first_name", "last_name", "email", "other_email", "phone", "mobile", "other_phone")


def expire_rows(keys: Sequence[str], **signal: Any) -> None:
    """Replace the cells of merged-away rows by digests, once their merge cannot be undone."""
    merged_away = ImportedRow.objects.exclude(contact_id=F("original_contact_id"))
    query = merged_away.select_for_update().order_by("pk").values_list("pk", "values")
    found = reads.where_in(query, "original_contact_id", map(int, keys))
    rows: list[Any] = [({}, digests_of(pk, values), pk) for pk, values in found if values]
    sql.update_rows(ImportedRow, ("values", "digests"), rows)


def erase_rows(keys: Sequence[str], rows: Iterable[Mapping[str, Any]] = (), **signal: Any) -> None:
    """Empty a person's rows, keeping only what stops a later file from bringing them back."""
    imported = list(reads.where_in(ImportedRow.objects.all(), "contact_id", map(int, keys)))
    versions = [*rows, *(row.values | {"external_id": id_in(row.key)} for row in imported)]
    mentions = Mentions(versions)
    details = {_letters(str(one.get(name) or "")) for one in versions for name in _PERSONAL} - {""}
    ids = {one.get("external_id") or "" for one in versions}
    personal = {key for key in ids if _letters(key) in details or _is_personal(key, mentions)}
    _erase_as_manager(personal)
    for row in imported:
        if row.key in personal:
            _erase_key(row)
        row.values, row.unapplied, row.digests = {}, None, None
        row.save(update_fields=["key", "key_erased", "values", "unapplied", "digests"])
    _erase_file_names(mentions)
    erase_from_uploads(mentions)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _is_personal(key: str, mentions: Mentions) -> bool:
    return "@" in key or key.startswith("+") or mentions.names_someone(key)


def _erase_key(row: ImportedRow) -> None:
    """Replace a row's id by a hash, made unique if ids differ only in case."""
    key = erased_key(row.key)
    is_taken = ImportedRow.objects.filter(source=row.source, key=key).exists()
    row.key, row.key_erased = f"{key}{row.pk}" if is_taken else key, True


def _erase_as_manager(ids: set[str]) -> None:
    """Remove the person's id from the rows of those who report to them."""
    for chunk in chunks(ids):
        for row in ImportedRow.objects.filter(values__reports_to__in=chunk).select_for_update():
            del row.values["reports_to"]
            row.save(update_fields=["values"])


def _erase_file_names(mentions: Mentions) -> None:
    """Remove the person from the names of files and sources."""
    for pk, name, source in ImportedFile.objects.values_list("pk", "name", "source"):
        file = ImportedFile.objects.filter(pk=pk)
        if mentions.names_someone(name):
            file.update(name=ERASED)
        if (
            mentions.names_someone(source)
            and not ImportedRow.objects.filter(source=source).exists()
        ):
            file.update(source=ERASED, digest="")
