"""One system that contacts were imported from: its columns, and which of its records live on."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.contacts.models import Contact, ImportedFile, ImportedRow
from crm_merge.exports import tables
from crm_merge.exports.sheet import ExportRefused
from crm_merge.registry import get_schema
from crm_merge.schema.layout import Record
from crm_merge.storage.sql import chunks

# The key that the import makes up for a row without an id.
_MADE_UP = re.compile(r"#[0-9a-f]{32}-[0-9]+")
# The labels of the custom fields where the import keeps what a cell's own field could not take.
_SEVERAL = {
    "More emails": ("email", "other_email"),
    "More phones": ("phone", "mobile", "other_phone"),
}
_AS_WRITTEN = " (as written)"


@dataclass(frozen=True, slots=True)
class Row:
    """A record in the source, as its last import saw it."""

    contact_id: int
    original_contact_id: int
    file_id: int
    key: str
    #: Empty once erased.
    values: dict[str, Any]
    #: The fields that changed in the source while the row was merged away.
    unapplied: Collection[str] | None

    @property
    def id(self) -> str:
        return id_in(self.key)


@dataclass(frozen=True, slots=True)
class Person:
    """A living contact, and the record that stands for it in the source."""

    kept: Row
    #: The contact now. Its `reports_to` is the manager's id in the source, if there is one.
    record: Record
    #: It reports to someone who has no id in the source.
    manager_is_elsewhere: bool


def id_in(key: str) -> str:
    return "" if _MADE_UP.fullmatch(key) else key


def _visible_rows(user: access.User) -> QuerySet[ImportedRow]:
    schema, rows = get_schema(Contact), ImportedRow.objects.all()
    if access.is_limited(schema, user):
        return rows.filter(contact__in=access.visible_records(schema, user).values("pk"))
    return rows


def source_names(user: access.User) -> list[str]:
    return list(_visible_rows(user).order_by("source").values_list("source", flat=True).distinct())


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(f"“{name}”" for name in list(names)[:most])
    more = _("%(names)s and %(count)s more") % {"names": shown, "count": len(names) - most}
    return more if len(names) > most else shown


class Source:
    def __init__(self, name: str, user: access.User) -> None:
        self.name = _choose(name, source_names(user))
        self.layout = get_schema(Contact).layout()
        self._rows = _visible_rows(user).filter(source=self.name)
        files = ImportedFile.objects.filter(pk__in=self._rows.values("file_id")).order_by("-pk")
        #: Each field's header, in the latest file's order and then that of earlier files.
        self.headers: dict[str, str] = {}
        #: The fields that each file has a column for.
        self.fields_in: dict[int, set[str]] = {}
        #: Headers that stand for no field, or for only a part of one.
        self.unread: dict[str, None] = {}
        #: Our own exports name a manager by a key of the database that they came from.
        self.own_exports: set[int] = set()
        for file in files:
            self._add(file)
        parts = _SEVERAL | {f"{h[:200]}{_AS_WRITTEN}": (name,) for name, h in self.headers.items()}
        labels = self.layout.labels
        self._overflows = {name: parts[label] for name, label in labels.items() if label in parts}

    def _add(self, file: ImportedFile) -> None:
        uses = Counter(name for _header, name in file.columns)
        known = set(tables.stored_columns(self.layout))
        self.fields_in[file.pk] = {name for name in uses if name in known and uses[name] == 1}
        for header, name in file.columns:
            if name in self.fields_in[file.pk]:
                self.headers.setdefault(name, header)
            else:
                self.unread[header] = None
        if "id" in uses:
            self.own_exports.add(file.pk)

    def partly_read(self, row: Row) -> set[str]:
        """The fields whose cells held more than the field does, or something that it cannot."""
        return {
            name for key, names in self._overflows.items() if key in row.values for name in names
        }

    def id_header(self) -> str:
        if "external_id" not in self.headers:
            sentence = _(
                "The files from “%(source)s” have no id column, so a loader could not tell which "
                "records are meant. Export the contacts as imported, and replace them all."
            )
            raise ExportRefused(sentence % {"source": self.name}, code="no_ids")
        return self.headers["external_id"]

    def groups(self) -> Iterator[list[Row]]:
        """Each contact's rows. The first is the one to keep, and the rest are its duplicates."""
        return _grouped(self._rows)

    def people(self) -> Iterator[Person]:
        for kept in chunks((rows[0] for rows in self.groups()), tables.BATCH):
            records = tables.read(self.layout, [row.contact_id for row in kept])
            managers = {record["reports_to"] for record in records.values()} - {None}
            theirs = _grouped(self._rows.filter(contact__in=managers))
            ids = {rows[0].contact_id: rows[0].id for rows in theirs}
            for row in kept:
                if record := records.get(str(row.contact_id)):
                    manager = record["reports_to"]
                    record |= {"reports_to": ids.get(manager), "external_id": row.id}
                    yield Person(row, record, manager is not None and not ids.get(manager))


def _grouped(rows: QuerySet[ImportedRow]) -> Iterator[list[Row]]:
    """The survivor's own row is kept. Where it came from elsewhere, the one imported first is."""
    query = rows.order_by("contact_id", "pk").values_list(
        "contact_id", "original_contact_id", "file_id", "key", "values", "unapplied"
    )
    found = (Row(*values) for values in query.iterator(tables.BATCH))
    for contact_id, group in groupby(found, attrgetter("contact_id")):
        yield sorted(group, key=lambda row: (not row.id, row.original_contact_id != contact_id))


def _choose(name: str, names: list[str]) -> str:
    if name in names or (not name and len(names) == 1):
        return name or names[0]
    if not names:
        sentence = _("No contact came from an imported file, so there is nothing to go back to.")
    elif name:
        sentence = _("No contact came from “%(name)s”. The sources are %(names)s.")
    else:
        sentence = _("Contacts came from several sources. Give --source one of %(names)s.")
    raise ExportRefused(sentence % {"name": name, "names": listed(names)}, code="source")
