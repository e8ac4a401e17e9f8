"""The plan of a merge. The same plan is previewed, approved and applied."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

from django.utils.functional import cached_property
from django.utils.translation import gettext as _

from crm_merge.errors import MergeRefused
from crm_merge.merge import collisions
from crm_merge.merge.converted_record import ConvertedRecord
from crm_merge.merge.related_plan import RelatedPlan
from crm_merge.models import RuleVersion
from crm_merge.rules.documents import CompiledRules
from crm_merge.rules.job_change import JobChange
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.roles import without_secrets
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row, Table
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.storage import codec, encryption
from crm_merge.storage.child_rows import Drop, Move
from crm_merge.storage.journal import MergeHistory
from merge_rules import Decision, Problem, Result


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One way in which a plan differs from an earlier one."""

    #: "members", "survivor", "value", "dropped" or "collisions".
    kind: str
    field: str | None
    before: Any
    after: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan:
    """What a merge, a conversion or a link does.

    The first five attributes and the properties are public.
    """

    #: The primary key of the record that survives.
    survivor: Any
    survivor_reason: str
    #: The merged value of every field that can be merged; for a foreign key, the key.
    values: dict[str, Any]
    #: Any problem holds the merge for a person.
    problems: list[Problem]
    #: "merge", "convert" or "link".
    kind: str

    schema: Schema
    layout: Layout
    request: MergeRequest
    #: What a person chose, as a set and the journal store it.
    choices: dict[str, Any]
    rule_version: RuleVersion
    rules: CompiledRules
    job_change: JobChange | None
    scope: str
    #: The members as stored and as the rules saw them, by primary key. A converted record is only
    #: in `records`, under its `id`.
    rows: dict[Any, Row]
    records: dict[Any, Record]
    histories: dict[Any, MergeHistory]
    result: Result
    #: Decisions that replace the rules' own, such as a currency that follows its amount.
    amended: dict[str, Decision]
    #: What to write to the survivor.
    changes: Row
    related: RelatedPlan
    #: Records outside the set that the plan relies on.
    consulted: set[tuple[str, Any]]
    #: A conversion's record of the other model, and the columns that it never changes.
    converted: ConvertedRecord | None
    kept: frozenset[str]

    def __repr__(self) -> str:
        return f"<Plan: {self.schema.label} {self.members} into {self.survivor}>"

    @property
    def members(self) -> list[Any]:
        return list(self.rows)

    @property
    def losers(self) -> list[Any]:
        return [pk for pk in self.rows if pk != self.survivor]

    def keys(self, ids: Iterable[Any]) -> list[str]:
        """Return the ids of `records`, or of a decision's sources, as text."""
        if not self.converted:
            return self.schema.table.keys(ids)
        return [pk if pk == self.converted.id else self.schema.table.key(pk) for pk in ids]

    def with_steps(self, moves: list[Move], drops: list[Drop]) -> "Plan":
        """Return a copy with other steps for related rows, to journal what was really done."""
        return replace(self, related=replace(self.related, moves=moves, drops=drops))

    def decision(self, name: str) -> Decision:
        decision = self.amended.get(name) or self.result.decisions[name]
        value = self.values[name]
        return decision if decision.value is value else decision._replace(value=value)

    @cached_property
    def decisions(self) -> dict[str, Decision]:
        """For each field: its value, sources, reason, outcome and discarded values."""
        return {name: self.decision(name) for name in self.values}

    @cached_property
    def dropped(self) -> dict[str, list[Any]]:
        """The values that are lost, by field."""
        automatic, lost = self.layout.automatic, self.result.discarded
        if self.amended:
            lost = lost | {name: decision.discarded for name, decision in self.amended.items()}
        elif automatic.isdisjoint(lost):
            return lost
        return {name: values for name, values in lost.items() if values and name not in automatic}

    @cached_property
    def outline(self) -> str:
        """Everything that a person approves, as JSON: no automatic timestamps or child counts."""
        table, automatic = self.schema.table, self.layout.automatic
        values = {
            name: value
            for name, value in self.values.items()
            if value is not None and value != "" and name not in automatic
        }
        dropped = self.dropped
        if codec.converted_columns(table) or encryption.has_hidden_columns(table):
            values, dropped = _comparable(table, values, dropped)
        if converted := self.converted:
            unplaced, _none = _comparable(converted.schema.table, converted.unplaced, {})
            dropped = dropped | {f"{converted.id}.{name}": [v] for name, v in unplaced.items()}
        lost_rows = [
            [drop.relation, *(_summary(drop.table, row) for row in (drop.kept, drop.row) if row)]
            for drop in self.related.drops
            if drop.why == "collision"
        ]
        return codec.canonical(
            {
                "members": self.keys(self.records),
                "survivor": table.key(self.survivor),
                "value": values,
                "dropped": dropped,
                "collisions": sorted(lost_rows, key=codec.canonical),
            }
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes exactly when the outcome that a person would approve changes."""
        return sha256(self.outline.encode()).hexdigest()

    def changes_since(self, outline: str) -> list[Change]:
        """List how this plan differs from the one that had the given outline."""
        before, after = json.loads(outline), json.loads(self.outline)
        changes = [
            Change(kind=kind, field=None, before=before[kind], after=after[kind])
            for kind in ("members", "survivor", "collisions")
            if before[kind] != after[kind]
        ]
        for kind in ("value", "dropped"):
            for name in {**before[kind], **after[kind]}:
                old, new = before[kind].get(name), after[kind].get(name)
                if codec.canonical(old) != codec.canonical(new):
                    old, new = codec.untagged(old), codec.untagged(new)
                    changes.append(Change(kind=kind, field=name, before=old, after=new))
        return changes

    def refusal(self, fingerprint: str | None = None) -> MergeRefused | None:
        """Return a refusal if the plan has problems, or lacks the approved fingerprint."""
        problems = self.problems
        if fingerprint and fingerprint != self.fingerprint:
            sentence = _("The result has changed since it was previewed. Review it again.")
            problems = [Problem(code="stale", field=None, message=sentence), *problems]
        if not problems:
            return None
        refusal = MergeRefused.because(problems)
        refusal.plan = self
        return refusal


def _comparable(table: Table, values: Row, dropped: Row) -> tuple[Row, Row]:
    """Return the values and dropped values in a stable form that reveals no secret."""
    masks = encryption.masked(table, values), encryption.masked(table, dropped)
    values, dropped = dict(values), dict(dropped)
    for field in codec.converted_columns(table).values():
        is_json = field.attname in table.json_names
        convert = without_secrets if is_json else partial(codec.comparable, field)
        if (name := field.name) in values:
            values[name] = convert(values[name])
        if name in dropped:
            dropped[name] = [convert(value) for value in dropped[name]]
    return values | masks[0], dropped | masks[1]


def _summary(table: Table, row: Row) -> list[Any]:
    content = collisions.content(table, row)
    values = {name: codec.comparable(table.fields[name], value) for name, value in content.items()}
    return [table.key(table.pk_of(row)), values | encryption.masked(table, content)]
