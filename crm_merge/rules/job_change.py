"""Noticing that a person's records are from different employers, and which job is the newer."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from crm_merge.schema.columns import Column
from crm_merge.schema.layout import Layout, Record
from merge_rules import is_empty
from merge_rules.matching.employers import same_employer, work_domain
from merge_rules.placeholders import is_placeholder
from merge_rules.survivorship import CurrentJob

_PERSON = ("first_name", "last_name", "full_name")
_CREATED = ("created_at", "created", "created_on", "date_created", "date_added", "created_date")
_MODIFIED = ("updated_at", "updated", "modified", "modified_at", "modified_on", "last_modified")
#: Records that were written closer together than this say nothing of which job came first.
_LEAST_GAP = timedelta(days=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobChange:
    #: The field that shows it, and that a rule can name to take the decision over.
    field: str
    #: None if the records' dates do not tell which job is the newer.
    current: CurrentJob | None


class JobColumns:
    """The columns of a person that belong to their job."""

    def __init__(self, layout: Layout, named: Collection[str]) -> None:
        columns = [c for c in layout.columns.values() if c.origin in ("field", "custom")]
        own = [column for column in columns if column.origin == "field"]
        self.companies = _names(own, "company")
        self.accounts = [
            c.name for c in columns if c.role.job == "employer" and c.name not in self.companies
        ]
        self.titles, self.emails = _names(own, "job_title"), _names(own, "email")[:1]
        self.phones = _names(own, "phone")[:1]
        self.details = [column.name for column in columns if column.role.job == "detail"]
        self.bounces = [column.name for column in columns if column.role.job == "bounce"]
        #: What must come from one record, or a person gets a title at the wrong employer.
        self.whole = [*self.companies, *self.accounts, *self.titles, *self.details]
        employer = [*self.companies, *self.accounts] or self.titles
        is_person = any(column.role.match_kind in _PERSON for column in own)
        self.applies = is_person and bool(employer) and not any(n in named for n in employer)
        dated = [c for c in own if c.kind in ("date", "datetime")]
        self.times = [c.name for c in dated if c.automatic or c.name in (*_CREATED, *_MODIFIED)]
        self.survives_merges = any(name in self.times for name in layout.table.modified_times)

    def change_in(
        self, records: Collection[Record], merged_before: Collection[Any] = ()
    ) -> JobChange | None:
        """The job change among these records, if there is one.

        A record that was `merged_before` may have a newer job than its own dates say. Only an
        `auto_now` field tells, because the journal remembers the members' latest value of it.
        """
        if not self.applies or not (latest := self._latest_with_a_job(records)):
            return None
        others = [r for r in records if r is not latest]
        differing = [(r, field) for r in others if (field := self._differing_field(latest, r))]
        if not differing:
            return None
        current = None
        undated = () if self.survives_merges else merged_before
        if all(self._is_later(latest, r) and r["id"] not in undated for r, _field in differing):
            has_email = any(not is_empty(latest.get(name)) for name in self.emails)
            current = CurrentJob(
                record_id=latest["id"],
                fields=[*self.whole, *(self.bounces if has_email else ())],
                if_filled=[*self.emails, *self.phones],
            )
        return JobChange(field=differing[0][1], current=current)

    def differ(self, first: Record, second: Record) -> bool:
        """Whether two records are from different employers."""
        return self._differing_field(first, second) is not None

    def _latest_with_a_job(self, records: Collection[Record]) -> Record | None:
        """The latest record that names a company; failing that an account, or else a title."""
        for kind, names in (("company", self.companies), ("", self.accounts), ("", self.titles)):
            if found := [r for r in records if any(_is_real(r.get(name), kind) for name in names)]:
                return max(
                    found, key=lambda r: [_day(r.get(name) or date.min) for name in self.times]
                )
        return None

    def _differing_field(self, first: Record, second: Record) -> str | None:
        """Another company's name is enough. Otherwise two lesser signs must agree."""
        accounts = _pairs(first, second, self.accounts, "")
        if any(one == other for _name, one, other in accounts):
            return None
        if companies := _pairs(first, second, self.companies, "company"):
            name, one, other = companies[0]
            return None if one == other or same_employer(one, other) else name
        titles = _pairs(first, second, self.titles, "job_title")
        signs = bool(accounts) + any(a.casefold() != b.casefold() for _name, a, b in titles)
        if not signs:
            return None
        for _name, one, other in _pairs(first, second, self.emails, "email"):
            if (domain := work_domain(one)) and (other_domain := work_domain(other)):
                if domain == other_domain:
                    return None
                signs += 1
        if signs < 2:
            return None
        return accounts[0][0] if accounts else (self.companies or self.accounts or self.titles)[0]

    def _is_later(self, record: Record, other: Record) -> bool:
        gaps = [
            _day(record[name]) - _day(other[name])
            for name in self.times
            if record.get(name) and other.get(name)
        ]
        return bool(gaps) and min(gaps) >= timedelta(0) and max(gaps) > _LEAST_GAP


def _names(columns: Iterable[Column], match_kind: str) -> list[str]:
    return [column.name for column in columns if column.role.match_kind == match_kind]


def _pairs(
    first: Record, second: Record, names: list[str], kind: str
) -> list[tuple[str, str, str]]:
    """The fields in which both records have a real value, with those values as text."""
    found = [(name, first.get(name), second.get(name)) for name in names]
    return [
        (name, str(one).strip(), str(other).strip())
        for name, one, other in found
        if _is_real(one, kind) and _is_real(other, kind)
    ]


def _is_real(value: Any, kind: str) -> bool:
    return not (is_empty(value) or is_placeholder(value, kind))


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
