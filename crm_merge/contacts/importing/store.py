"""Storing records as contacts, batch by batch, without repeating a row that is already here."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from crm_merge.contacts.importing.columns import Column, Role
from crm_merge.contacts.importing.outcome import Problems, quoted
from crm_merge.contacts.importing.records import Record
from crm_merge.contacts.models import Contact, ImportedFile, ImportedRow
from crm_merge.exports.tables import batches

Identity = tuple[str, str]
"""A source and an external id."""


class Store:
    """One file's way into the database. The caller holds the transaction."""

    def __init__(self, file: ImportedFile, columns: list[Column]) -> None:
        self.file = file
        self.created = 0
        self.known = 0
        self.changed_lines: list[int] = []
        self.sets: defaultdict[str, list[int]] = defaultdict(list)
        self._columns = columns
        self._is_own_export = any(column.role is Role.EXPORTED_ID for column in columns)
        self._by_exported_id: dict[Identity, int] = {}
        self._managers: list[tuple[int, int, Identity]] = []

    def add(self, records: Sequence[Record]) -> None:
        contact_ids = self._find_known(records)
        self.known += len(contact_ids)
        contact_ids |= self._create([r for r in records if r.line not in contact_ids])
        for record in records:
            if record.set_id:
                self.sets[record.set_id].append(contact_ids[record.line])
            if record.exported_id:
                self._by_exported_id["", record.exported_id] = contact_ids[record.line]

    def link_managers(self, problems: Problems) -> None:
        """Fill in `reports_to`, now that a row further down can be named too."""
        for batch in batches(self._managers):
            wanted = [manager for _, _, manager in batch]
            found = self._by_exported_id if self._is_own_export else _living_contacts(wanted)
            links = []
            for line, contact_id, manager in batch:
                if found.get(manager, contact_id) != contact_id:
                    links.append(Contact(pk=contact_id, reports_to_id=found[manager]))
                else:
                    cause = f"{quoted(manager[1])} is not the id of another contact."
                    problems.add(
                        line, "reports_to", f"{cause} To keep it as text, rename the column."
                    )
            Contact.objects.bulk_update(links, ["reports_to"])

    def _find_known(self, records: Sequence[Record]) -> dict[int, int]:
        """The living contact of each record that is already here, by line."""
        living = _living_contacts([(record.source, record.key) for record in records])
        known = {r.line: living[r.source, r.key] for r in records if (r.source, r.key) in living}
        if self._is_own_export:
            known = _exported_from_here(records) | known
        if known:
            self._note_changes([record for record in records if record.line in known], known)
        return known

    def _note_changes(self, records: list[Record], contact_ids: dict[int, int]) -> None:
        """Note the rows that match neither their first import nor their contact as it is now."""
        rows = ImportedRow.objects.filter(key__in=[record.key for record in records])
        before = {
            (s, key): values for s, key, values in rows.values_list("source", "key", "values")
        }
        others = [r for r in records if before.get((r.source, r.key)) != r.as_json()]
        contacts = Contact.objects.in_bulk([contact_ids[record.line] for record in others])
        self.changed_lines += [
            record.line
            for record in others
            if self._differs(record, contacts[contact_ids[record.line]])
        ]

    def _differs(self, record: Record, contact: Contact) -> bool:
        given = record.fields | record.custom
        now = vars(contact) | contact.custom
        names = {c.name for c in self._columns if c.role in (Role.FIELD, Role.CUSTOM)}
        return any(
            given.get(name) != now.get(name) and (name in given or now.get(name))
            for name in names - {"reports_to"}
        )

    def _create(self, records: list[Record]) -> dict[int, int]:
        if not records:
            return {}
        if self.file.pk is None:
            self.file.save()
        contacts = Contact.objects.bulk_create(map(self._contact, records))
        created = list(zip(records, contacts, strict=True))
        ImportedRow.objects.bulk_create(
            ImportedRow(
                contact_id=contact.pk,
                original_contact_id=contact.pk,
                file_id=self.file.pk,
                line=record.line,
                source=record.source,
                key=record.key,
                values=record.as_json(),
            )
            for record, contact in created
        )
        for record, contact in created:
            if manager := record.fields.get("reports_to"):
                source = "" if self._is_own_export else record.source
                self._managers.append((record.line, contact.pk, (source, manager)))
        self.created += len(created)
        return {record.line: contact.pk for record, contact in created}

    def _contact(self, record: Record) -> Contact:
        # One time for the whole file, so that a row's place in it never passes for its age.
        created_at = record.fields.get("created_at", self.file.imported_at)
        values: dict[str, Any] = {"created_at": created_at, "updated_at": created_at}
        if not self._is_own_export:
            values["source"] = record.source
        values |= record.fields
        values.pop("reports_to", None)
        return Contact(**values, custom=record.custom)


def _living_contacts(identities: list[Identity]) -> dict[Identity, int]:
    """Imported rows know their contact through merges; contacts made another way know their id."""
    keys = [key for _, key in identities]
    contacts = Contact.objects.filter(external_id__in=keys).values_list(
        "source", "external_id", "pk"
    )
    rows = ImportedRow.objects.filter(key__in=keys).values_list("source", "key", "contact_id")
    return {(source, key): contact_id for source, key, contact_id in (*contacts, *rows)}


def _exported_from_here(records: Sequence[Record]) -> dict[int, int]:
    """A row with the key, external id and time of creation of a contact here is that contact."""
    by_key = {int(r.exported_id): r for r in records if re.fullmatch("[0-9]{1,18}", r.exported_id)}
    here = Contact.objects.filter(pk__in=by_key).values_list("pk", "external_id", "created_at")
    return {
        by_key[pk].line: pk
        for pk, external_id, created_at in here
        if by_key[pk].fields.get("external_id", "") == external_id
        and by_key[pk].fields.get("created_at") == created_at
    }
