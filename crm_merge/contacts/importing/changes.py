"""Bringing contacts up to date with the cells that changed since their rows were last imported."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.db.models import F
from django.utils import timezone

from crm_merge.contacts.importing.consent import OPT_OUTS
from crm_merge.contacts.importing.headers import FIELDS
from crm_merge.contacts.importing.records import Record
from crm_merge.contacts.models import Contact, ImportedRow
from crm_merge.contacts.source_status import describes_record
from crm_merge.registry import get_schema
from crm_merge.rules.job_change import JobColumns
from crm_merge.schema.columns import to_json
from crm_merge.storage import journal, reads, sql
from crm_merge.storage.chunking import chunks
from merge_rules.placeholders import is_placeholder

# These say which row it is, or name another contact, so they are never copied.
_NOT_COPIED = {"external_id", "source", "reports_to"}
_TIMES = ("created_at", "updated_at")


def changed_names(before: Mapping[str, Any], now: Mapping[str, Any], names: set[str]) -> set[str]:
    """Return the fields whose cells changed between two imports of a row.

    An empty cell counts as the field's default, so that it cannot lift an opt-out.
    """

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
        layout = get_schema(Contact).layout()
        columns, self._jobs = layout.columns, JobColumns(layout, named=())
        self._consents = {name: c.role.consent for name, c in columns.items() if c.role.consent}
        self._kinds = {name: column.role.match_kind for name, column in columns.items()}
        self._own = {name for name, column in columns.items() if describes_record(column.label)}
        self._groups: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for name, column in columns.items():
            if part := column.role.part:
                self._groups[column.origin, part.group][name] = part.rank
        merges = journal.not_undone(get_schema(Contact)).values_list("living_key", flat=True)
        self._merged = set(reads.where_in(merges, "living_key", list(map(str, contact_ids))))

    def apply(self, contact_id: int, values: Mapping[str, Any], names: set[str]) -> bool:
        """Apply changes in the contact's own row. Returns whether the contact changed."""
        contact, changed = self.contacts[contact_id], False
        for name in names - _NOT_COPIED:
            value = values.get(name)
            lifts = self._refuses(name, _get(contact, name)) and not self._refuses(name, value)
            # One record's consent cannot lift the refusal of another that was merged into it.
            if lifts and str(contact_id) in self._merged:
                self.kept_opt_outs.append(contact_id)
            elif value is not None or name not in _TIMES:
                changed |= self._set(contact, name, value)
        return changed

    def fill(self, contact_id: int, values: Mapping[str, Any], names: set[str]) -> bool:
        """Apply changes in a merged-away row, which can only fill gaps or set an opt-out."""
        contact, changed = self.contacts[contact_id], False
        names = {name for name in names - _NOT_COPIED if self._is_real(name, values.get(name))}
        names -= self._own
        job = {name: _get(contact, name) for name in (*self._jobs.whole, *self._jobs.emails)}
        if self._jobs.differ(job, dict(values)):
            # A title at another employer is not a gap in this job.
            names -= {*self._jobs.whole, *self._jobs.bounces}
        for ranks in self._groups.values():
            if not names.isdisjoint(ranks) and self._disagrees(contact, values, ranks):
                # Part of another address is not a gap in this one, but a street beats a bare city.
                changed |= self._replace_lesser(contact, values, ranks)
                names -= ranks.keys()
        for name in names:
            if not self._is_real(name, _get(contact, name)) or self._refuses(name, values[name]):
                changed |= self._set(contact, name, values[name])
        return changed

    def _disagrees(self, contact: Contact, values: Mapping[str, Any], group: Iterable[str]) -> bool:
        held = ((name, _get(contact, name)) for name in group)
        return any(self._is_real(name, value) and value != values.get(name) for name, value in held)

    def _replace_lesser(
        self, contact: Contact, values: Mapping[str, Any], ranks: dict[str, int]
    ) -> bool:
        """Take a group whole from the row, if it has the contact's parts and a greater one."""
        own = {name for name in ranks if self._is_real(name, _get(contact, name))}
        given = {name for name in ranks if self._is_real(name, values.get(name))}
        if not own < given or min(ranks[n] for n in given) == min(ranks[n] for n in own):
            return False
        for name in ranks:
            self._set(contact, name, values.get(name))
        return True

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
        rows = [[*(getattr(self.contacts[pk], n) for n in columns), pk] for pk in self._edited]
        sql.update_rows(Contact, columns, rows)

    def _refuses(self, name: str, value: Any) -> bool:
        consent = self._consents.get(name)
        return consent is not None and consent.refuses(value)

    def _is_real(self, name: str, value: Any) -> bool:
        return value is not None and not is_placeholder(value, self._kinds.get(name, ""))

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
    for rows in chunks(list(waiting.filter(contact_id=F("original_contact_id")))):
        changes = Changes([row.contact_id for row in rows])
        for row in rows:
            changes.apply(row.contact_id, row.values, set(row.unapplied or ()))
        changes.save()
        waiting.filter(pk__in=[row.pk for row in rows]).update(unapplied=None)
