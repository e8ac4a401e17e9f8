"""Bringing contacts up to date with the cells that changed since their rows were last imported."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import F
from django.utils import timezone

from crm_merge.contacts.custom_values import to_json
from crm_merge.contacts.importing.consent import OPT_OUTS, Consent, Kind
from crm_merge.contacts.importing.headers import ADDRESS, FIELDS, NAME
from crm_merge.contacts.importing.records import Record
from crm_merge.contacts.models import Contact, CustomField, ImportedRow
from crm_merge.registry import get_schema
from crm_merge.storage import journal, reads, sql

# These say which row it is, or name another contact, so they are never copied.
_NOT_COPIED = {"external_id", "source", "reports_to"}
_TIMES = ("created_at", "updated_at")


def changed_names(before: Mapping[str, Any], now: Mapping[str, Any], names: set[str]) -> set[str]:
    """An empty cell and the field's default are the same, so neither undoes an opt-out."""

    def value(values: Mapping[str, Any], name: str) -> Any:
        return values.get(name, {"is_active": True}.get(name, False if name in OPT_OUTS else None))

    spoken_of = (before.keys() & names) | now.keys()
    return {name for name in spoken_of if value(before, name) != value(now, name)}


class Changes:
    """Edits to some contacts, which are locked until the transaction ends."""

    def __init__(self, contact_ids: Collection[int]) -> None:
        locked = Contact.objects.select_for_update().order_by("pk").filter(pk__in=contact_ids)
        self.contacts = {contact.pk: contact for contact in locked}
        self.kept_opt_outs: list[int] = []
        self._edited: dict[int, set[str]] = {}
        kinds = {CustomField.Consent.OPT_OUT.value: Kind.OUT}
        consents = CustomField.objects.exclude(consent="").values_list("name", "consent")
        self._consents = {name: Consent(kinds.get(kind, Kind.IN)) for name, kind in consents}
        self._consents |= dict.fromkeys(OPT_OUTS, Consent(Kind.OUT))
        merges = journal.standing(get_schema(Contact)).values_list("living_key", flat=True)
        self._merged = set(reads.where_in(merges, "living_key", list(map(str, contact_ids))))

    def apply(self, contact_id: int, values: Mapping[str, Any], names: set[str]) -> bool:
        """The contact's own row changed. Returns whether the contact did."""
        contact, changed = self.contacts[contact_id], False
        for name in names - _NOT_COPIED:
            value = values.get(name)
            lifts = self._refuses(name, _get(contact, name)) and not self._refuses(name, value)
            # One record's consent does not answer for the others that were merged into it.
            if lifts and str(contact_id) in self._merged:
                self.kept_opt_outs.append(contact_id)
            elif value is not None or name not in _TIMES:
                changed |= self._set(contact, name, value)
        return changed

    def fill(self, contact_id: int, values: Mapping[str, Any], names: set[str]) -> bool:
        """A merged-away row changed: it can fill a gap or set an opt-out."""
        contact, changed = self.contacts[contact_id], False
        names = (names & values.keys()) - _NOT_COPIED
        for group in (NAME, tuple(ADDRESS)):
            # Part of another address is not a gap in this one.
            if any(_get(contact, name) not in (None, values.get(name)) for name in group):
                names -= set(group)
        for name in names:
            if _get(contact, name) is None or self._refuses(name, values[name]):
                changed |= self._set(contact, name, values[name])
        return changed

    def opt_out(self, contact_id: int, values: Mapping[str, Any]) -> bool:
        refusals = {name for name in self._consents if self._refuses(name, values.get(name))}
        return self.fill(contact_id, values, refusals)

    def differences(self, contact_id: int, record: Record, names: set[str]) -> set[str]:
        contact = self.contacts[contact_id]
        held = {name: _get(contact, name) for name in names - _NOT_COPIED}
        now = {name: _as_read(value) for name, value in held.items() if value is not None}
        return changed_names(now, record.as_json(), names) - _NOT_COPIED - set(record.unread)

    def save(self) -> None:
        now = timezone.now()
        for pk, names in self._edited.items():
            if "updated_at" not in names:
                self.contacts[pk].updated_at = now
        edited = {"updated_at"}.union(*self._edited.values())
        columns = sorted({name if name in FIELDS else "custom" for name in edited})
        table = get_schema(Contact).table
        rows = [[*(getattr(self.contacts[pk], n) for n in columns), pk] for pk in self._edited]
        sql.update(table, [table.fields[name] for name in columns], table.pk_fields, rows)

    def _refuses(self, name: str, value: Any) -> bool:
        consent = self._consents.get(name)
        return consent is not None and value is not None and consent.refuses(str(value))

    def _set(self, contact: Contact, name: str, value: Any) -> bool:
        before = _get(contact, name)
        if field := FIELDS.get(name):
            setattr(contact, name, field.get_default() if value is None else field.to_python(value))
        elif value is None:
            contact.custom.pop(name, None)
        else:
            contact.custom[name] = value
        if changed := _get(contact, name) != before:
            self._edited.setdefault(contact.pk, set()).add(name)
        return bool(changed)


def _get(contact: Contact, name: str) -> Any:
    value = to_json(getattr(contact, name)) if name in FIELDS else contact.custom.get(name)
    return None if value in ("", []) else value


def _as_read(value: Any) -> Any:
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value


def catch_up(**signal: Any) -> None:
    """After an undo, give the restored contacts what changed while they were merged away."""
    waiting = ImportedRow.objects.filter(unapplied__isnull=False)
    for rows in sql.chunks(list(waiting.filter(contact_id=F("original_contact_id")))):
        changes = Changes([row.contact_id for row in rows])
        for row in rows:
            changes.apply(row.contact_id, row.values, set(row.unapplied or ()))
        changes.save()
        waiting.filter(pk__in=[row.pk for row in rows]).update(unapplied=None)
