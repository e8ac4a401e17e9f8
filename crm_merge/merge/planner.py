"""Building the plans for any number of sets, in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

from django.db import models
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.errors import MergeRefused
from crm_merge.merge import permissions, values
from crm_merge.merge.converted_record import ConvertedRecord
from crm_merge.merge.plan import Plan
from crm_merge.merge.plan_draft import PlanDraft
from crm_merge.merge.related_plan import RelatedPlan
from crm_merge.merge.related_rows import RelatedRowPlanner
from crm_merge.merge.self_links import LinkChains
from crm_merge.models import RuleVersion
from crm_merge.rules.documents import CompiledRules, choose_rules
from crm_merge.schema.layout import Layout, Record
from crm_merge.schema.relations import KEEP_LATEST
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import Row
from crm_merge.sets import merge_request
from crm_merge.sets.member_records import MemberRecords
from crm_merge.sets.merge_request import MergeRequest
from crm_merge.storage import journal
from merge_rules import Problem


class Planner:
    """Plans merges of one model under one version of the rules."""

    def __init__(self, schema: Schema, version: RuleVersion, *, user: access.User = None) -> None:
        self.schema = schema
        self.version = version
        self.user = user
        self.layout = schema.layout()
        self.rules = CompiledRules.compile(self.layout, version.document)
        self._wider_rules: dict[tuple[str, ...], CompiledRules] = {}
        columns = self.layout.columns.values()
        self._max_lengths = {c.name: c.max_length for c in columns if c.max_length}
        self._one_to_ones = [
            column
            for column in columns
            if isinstance(column.field, models.OneToOneField) and not column.read_only
        ]

    def plan(
        self,
        requests: Sequence[MergeRequest],
        members: MemberRecords | None = None,
        deciders: Sequence[access.User] | None = None,
    ) -> list[Plan | MergeRefused]:
        """Plan sets that share no record. With locked `members`, related rows are locked too.

        `deciders` says whose permissions count for each request, if not the planner's user's.
        Checking constraints takes queries for each set, so a batch of locked sets leaves that to
        the database, and is split if it refuses.
        """
        schema, lock = self.schema, members is not None
        if members is None:
            pks = [pk for request in requests for pk in request.pks]
            members = MemberRecords(schema, pks, user=self.user, lock=False)
        outcomes = self._drafts(requests, members, lock=lock)
        drafts = [draft for draft in outcomes if isinstance(draft, PlanDraft)]
        RelatedRowPlanner(schema, lock).run(schema.table, [draft.row_group() for draft in drafts])
        for draft in drafts:
            values.check_merged_row(draft, thorough=not lock or len(requests) == 1)
        return [
            _build(outcome, user) if isinstance(outcome, PlanDraft) else outcome
            for outcome, user in zip(outcomes, deciders or repeat(self.user), strict=False)
        ]

    def _drafts(
        self, requests: Sequence[MergeRequest], members: MemberRecords, *, lock: bool
    ) -> list[PlanDraft | MergeRefused]:
        about = self._read_about(members, lock=lock)
        about[0].rule_out_loops((request.pks for request in requests), members.rows)
        return [members.refusal(r.pks) or self._draft(r, members, *about) for r in requests]

    def _read_about(
        self, members: MemberRecords, *, lock: bool
    ) -> tuple[LinkChains, dict[Any, Row], dict[Any, journal.MergeHistory]]:
        """Read the members' links to their own model, derived columns and earlier merges."""
        schema = self.schema
        chains = LinkChains(schema, list(members.rows.values()), lock=lock)
        derived = members.derived(self.layout, self.rules.engine.fields_named)
        by_key = journal.histories(schema, schema.table.keys(members.rows))
        return chains, derived, {schema.table.pk(key): history for key, history in by_key.items()}

    def _draft(
        self,
        request: MergeRequest,
        members: MemberRecords,
        chains: LinkChains,
        derived: dict[Any, Row],
        histories: dict[Any, journal.MergeHistory],
        layout: Layout | None = None,
        converted: ConvertedRecord | None = None,
    ) -> PlanDraft:
        """Apply the rules and a person's choices to one set, or to a survivor and `converted`."""
        table = self.schema.table
        rows = {pk: members.rows[pk] for pk in request.pks}
        own_histories = {pk: histories[pk] for pk in rows if pk in histories} if histories else {}
        layout = layout or self.layout.covering(rows.values())
        consulted: set[tuple[str, Any]] = set()
        cuts = chains.cut(rows, consulted)
        records = {}
        for pk, row in rows.items():
            seen = row | cuts[pk] if pk in cuts else row
            if pk in own_histories:
                seen = seen | own_histories[pk].ranking_times(row)
            records[pk] = layout.record(seen) | derived[pk] if derived[pk] else layout.record(seen)

        overrides, problems = (
            self.usable_overrides(layout, request) if request.overrides else ({}, [])
        )
        protected = members.protected(request.pks)
        forced = request.survivor is None and bool(protected)
        survivor = protected[0] if forced else request.survivor
        rules = self._rules_for(layout)
        merged_before = [pk for pk, h in own_histories.items() if h.merge_ids != h.link_ids]
        kept: frozenset[str] = frozenset()
        if converted:
            records[converted.id] = converted.record
            kept = self._kept_columns(layout, rules, records[survivor], converted)
        job_change = rules.jobs.change_in(records.values(), merged_before=merged_before)
        if job_change and rules.engine.standardise:
            # A lookup table may say that two names are one employer.
            standardised, _problems = rules.engine.transform(records.values(), columns=())
            job_change = rules.jobs.change_in(standardised, merged_before=merged_before)
        merge = partial(
            rules.engine.merge,
            records.values(),
            survivor,
            self._max_lengths,
            read_only=rules.fixed | kept if kept else rules.fixed,
            current_job=job_change.current if job_change else None,
        )
        result = merge(overrides or None)
        if picks := self._pick_one_to_ones(request, records, result.survivor, overrides, problems):
            result = merge(overrides | picks)
        if protected and set(protected) - {result.survivor}:
            problems.append(_protected(len(protected)))

        draft = PlanDraft(
            survivor=result.survivor,
            survivor_reason=_("It is protected.") if forced else result.survivor_reason,
            values=result.values,
            problems=list(dict.fromkeys([*self.rules.problems, *problems, *result.problems])),
            schema=self.schema,
            layout=layout,
            request=request,
            choices=merge_request.choices_as_json(self.schema, request, overrides),
            rule_version=self.version,
            rules=rules,
            job_change=job_change,
            scope=members.scopes[result.survivor],
            rows=rows,
            records=records,
            histories=own_histories,
            result=result,
            related=RelatedPlan.of(table, rows.values(), request.collisions),
            consulted=consulted,
            converted=converted,
            kept=kept,
        )
        values.prepare_changes(draft, cuts, chains, self.user)
        return draft

    def _kept_columns(
        self, layout: Layout, rules: CompiledRules, survivor: Record, converted: ConvertedRecord
    ) -> frozenset[str]:
        """Return the columns that neither rules nor a person may change in a conversion."""
        return frozenset()

    def usable_overrides(self, layout: Layout, request: MergeRequest) -> tuple[Row, list[Problem]]:
        """Return the overrides that can be used, and a problem for each that cannot."""
        overrides, problems = merge_request.typed_overrides(self.schema, layout, request.overrides)
        for problem in list(permissions.uneditable(layout, overrides)):
            problems.append(problem)
            del overrides[problem.field or ""]
        return overrides, problems

    def _rules_for(self, layout: Layout) -> CompiledRules:
        """Compile the rules again for undescribed JSON keys, since one may be an opt-out."""
        if layout is self.layout:
            return self.rules
        extra = tuple(layout.columns)[len(self.layout.columns) :]
        if extra not in self._wider_rules:
            self._wider_rules[extra] = CompiledRules.compile(layout, self.version.document)
        return self._wider_rules[extra]

    def _pick_one_to_ones(
        self,
        request: MergeRequest,
        records: dict[Any, Row],
        survivor: Any,
        overrides: dict[str, Any],
        problems: list[Problem],
    ) -> dict[str, Any]:
        """Return overrides that resolve clashing one-to-one links by policy, or add a problem."""
        picks = {}
        for column in self._one_to_ones:
            name = column.name
            holders = [pk for pk in (survivor, *records) if records[pk][name] is not None]
            if len(set(holders)) < 2 or name in overrides:
                continue
            choice = request.collisions.get(name) or self.schema.policies.get(name)
            if choice == KEEP_LATEST:
                holders = _latest_first(self.layout, records, holders)
            elif isinstance(choice, dict):
                keep = set(map(str, choice["keep"]))
                holders = [pk for pk in holders if str(records[pk][name]) in keep]
            if choice and holders:
                picks[name] = {"from": holders[0]}
            else:
                sentence = _("The records each have their own %s. Choose which to keep.")
                problems.append(Problem("collision", name, sentence % column.label))
        return picks


def plan_one(schema: Schema, request: MergeRequest, rules: Any, user: access.User) -> Plan:
    """Plan one merge without locking. Raises MergeRefused if the records cannot be a set at all."""
    access.require_visible(schema, user, request.pks)
    (plan,) = Planner(schema, choose_rules(schema, rules), user=user).plan([request])
    if isinstance(plan, MergeRefused):
        raise plan
    return plan


def _latest_first(layout: Layout, records: dict[Any, Row], pks: list[Any]) -> list[Any]:
    times = [name for name in layout.table.modified_times if name in layout.columns]
    order = list(records)
    return sorted(
        pks,
        key=lambda pk: ([str(records[pk][n] or "") for n in times], order.index(pk)),
        reverse=True,
    )


def _build(draft: PlanDraft, user: access.User) -> Plan:
    # A frozen dataclass's `__init__` takes ten times as long.
    plan = object.__new__(Plan)
    vars(plan).update(vars(draft))
    if user is not None and (denied := list(permissions.permission_problems(plan, user))):
        return replace(plan, problems=[*plan.problems, *denied])
    return plan


def _protected(count: int) -> Problem:
    if count > 1:
        sentence = _("More than one of these records is protected, and only one can survive.")
    else:
        sentence = _("One of these records is protected, so it must be the survivor.")
    return Problem(code="protected", field=None, message=sentence)
