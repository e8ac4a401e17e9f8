"""Turning the rules' result into the values that the database will hold, and checking them."""

from decimal import Decimal
from typing import Any

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.merge import amount_currency, companions, validation
from crm_merge.merge.plan_draft import PlanDraft
from crm_merge.merge.self_links import LinkChains
from crm_merge.registry import find_schema
from crm_merge.schema.columns import Column
from crm_merge.schema.tables import JSON_NULL, Row
from crm_merge.storage import codec, reads
from merge_rules import Problem, is_empty
from merge_rules.survivorship import Outcome


def prepare_changes(
    draft: PlanDraft, cuts: dict[Any, Row], chains: LinkChains, user: access.User
) -> None:
    """Round, blank and check each value that changes, and work out what to write."""
    amount_currency.keep_with_amounts(draft)
    companions.keep_with_leaders(draft)
    row, values = draft.rows[draft.survivor], draft.values
    stored, cleared = draft.records[draft.survivor], {}
    if draft.survivor in cuts:
        stored = draft.layout.record(row)
        cleared = _links_to_clear(draft, cuts[draft.survivor], chains)
    changed, columns = {}, draft.layout.columns
    for name, value in values.items():
        before = stored.get(name)
        if value is before or (type(value) is type(before) and _unchanged(value, before)):
            continue
        column = columns[name]
        if is_empty(value):
            if is_empty(before):
                values[name] = before
                continue
            value = column.blank()
        elif _is_in_a_member(draft, name, value) or (
            type(value) is str and validation.takes_any_text(column.field)
        ):
            changed[name] = value  # The database is known to accept it in this column.
            continue
        values[name] = changed[name] = value = column.rounded(value)
        _check_new(draft, column, value, chains, user)
    draft.changes = draft.layout.changes(row, changed)
    if cuts:
        draft.changes |= cleared
        _explain_cuts(draft, cuts)


def _links_to_clear(draft: PlanDraft, cut: Row, chains: LinkChains) -> Row:
    """Return the survivor's links into the set that must be cleared though no rule decides them."""
    row, cleared = draft.rows[draft.survivor], dict(cut)
    for relation in chains.relations:
        name = relation.field.name
        if relation.column in cut and row[relation.column] == relation.value_for(row):
            # A record that is its own parent, as the root of a tree often is, may stay so.
            del cleared[relation.column]
            if name in draft.values and draft.values[name] is None:
                draft.values[name] = row[relation.column]
    decided = {draft.layout.columns[name].source for name in draft.values}
    return dict.fromkeys(cleared.keys() - decided)


def _unchanged(value: Any, before: Any) -> bool:
    if type(value) is not type(before) or value != before:
        return False
    return not isinstance(value, list | dict) or codec.canonical(value) == codec.canonical(before)


def _is_in_a_member(draft: PlanDraft, name: str, value: Any) -> bool:
    for record in draft.records.values():
        if record.get(name) is value:
            return True
    held = (record.get(name) for record in draft.records.values())
    return not isinstance(value, Decimal) and any(_unchanged(value, other) for other in held)


def _check_new(
    draft: PlanDraft, column: Column, value: Any, chains: LinkChains, user: access.User
) -> None:
    problem = validation.check_value(column, value)
    if problem is None and column.kind == "link" and value is not None:
        problem = _check_typed_link(draft, column, value, chains, user)
    if problem:
        draft.problems.append(problem)


def _check_typed_link(
    draft: PlanDraft, column: Column, value: Any, chains: LinkChains, user: access.User
) -> Problem | None:
    field: Any = column.field
    for relation in chains.relations:
        if relation.field is field:
            chains.load(relation, [value])
            members = chains.members_by_value(relation, draft.rows.values())
            if chains.first_member(relation, value, members, draft.consulted) is not None:
                sentence = _("%s would lead back to the merged record itself.") % column.label
                return Problem(code="invalid", field=column.name, message=sentence)
    if target := find_schema(field.related_model):
        found = target.table.query().filter(**{field.target_field.attname: value})
        pks = list(found.values_list("pk", flat=True))
        apart = target is draft.schema and set(reads.scopes(target, pks).values()) != {draft.scope}
        if apart or access.unseen(target, user, pks):
            sentence = _("%s would not be valid. It is not one of the allowed values.")
            return Problem(code="invalid", field=column.name, message=sentence % column.label)
    return None


def _explain_cuts(draft: PlanDraft, cuts: dict[Any, Row]) -> None:
    """Report links that lead back into the set as dropped values. The rules never saw them."""
    for name in draft.values:
        source = draft.layout.columns[name].source
        cut = [draft.rows[pk][source] for pk in draft.rows if source in cuts.get(pk, ())]
        if cut := [value for value in dict.fromkeys(cut) if value != draft.values[name]]:
            decision = draft.result.decisions[name]
            note = _("A link that led back to one of these records is dropped.")
            cleared = draft.values[name] is None
            own = source in cuts.get(draft.survivor, ())
            outcome = Outcome.CLEARED if cleared else Outcome.REPLACED
            draft.amended[name] = decision._replace(
                reason=note if cleared else f"{decision.reason} {note}",
                discarded=[*decision.discarded, *cut],
                outcome=outcome if own and decision.outcome != Outcome.CHOSEN else decision.outcome,
            )


def check_merged_row(draft: PlanDraft, *, thorough: bool) -> None:
    """Add the findings about related rows to the draft, and check the merged row as a whole."""
    table, row = draft.schema.table, draft.rows[draft.survivor]
    for (column, old), new in draft.related.repointed.items():
        if (row | draft.changes)[column] == old != new:
            draft.changes[column] = new
            if (name := table.fields[column].name) in draft.values:
                draft.values[name] = new
    draft.problems += draft.related.problems
    custom = draft.layout.json_name
    if custom and not all(_is_object(member[custom]) for member in draft.rows.values()):
        sentence = _("A record's “%s” holds something other than custom fields. Mend it first.")
        draft.problems.append(Problem(code="wrong_type", field=custom, message=sentence % custom))
    if draft.changes and not draft.problems and (thorough or validation.has_clean(table)):
        merged, members = row | draft.changes, list(draft.rows.values())
        draft.problems += validation.check_clean(table, merged, members)
        if thorough:
            draft.problems += validation.check_constraints_of(table, merged, draft.changes, members)


def _is_object(stored: Any) -> bool:
    return isinstance(stored, dict) or stored is JSON_NULL or is_empty(stored)
