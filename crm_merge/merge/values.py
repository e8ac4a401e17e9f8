"""From the rules' result to the values that the database will really hold."""

from decimal import Decimal
from typing import Any

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.merge import currency, validation
from crm_merge.merge.plan import Plan
from crm_merge.merge.self_links import LinkChains
from crm_merge.registry import find_schema
from crm_merge.schema.columns import Column
from crm_merge.schema.tables import JSON_NULL, Row
from crm_merge.storage import codec, reads
from merge_rules import Problem, is_empty
from merge_rules.survivorship import Outcome


def prepare_changes(
    plan: Plan, cuts: dict[Any, Row], chains: LinkChains, user: access.User
) -> None:
    """Round, blank and check each value that changes, and work out what to write."""
    currency.keep_with_amounts(plan)
    row, values = plan.rows[plan.survivor], plan.values
    stored, cleared = plan.records[plan.survivor], {}
    if cuts[plan.survivor]:
        stored, cleared = plan.layout.record(row), _settle_cuts(plan, cuts[plan.survivor], chains)
    changed = {}
    for name, value in values.items():
        before = stored.get(name)
        if value is before or _unchanged(value, before):
            continue
        column = plan.layout.columns[name]
        if is_empty(value):
            if is_empty(before):
                values[name] = before
                continue
            value = column.blank()
        elif _was_held(plan, name, value):
            changed[name] = value  # The database has already accepted it in this column.
            continue
        values[name] = changed[name] = value = column.rounded(value)
        _check_new(plan, column, value, chains, user)
    plan.changes = plan.layout.changes(row, changed) | cleared
    if any(cuts.values()):
        _explain_cuts(plan, cuts)


def _settle_cuts(plan: Plan, cut: Row, chains: LinkChains) -> Row:
    """Returns the survivor's links into the set that no rule decides, but that must still go."""
    row, cleared = plan.rows[plan.survivor], dict(cut)
    for relation in chains.relations:
        name = relation.field.name
        if relation.column in cut and row[relation.column] == relation.value_for(row):
            # A record that is its own parent, as the root of a tree often is, may stay so.
            del cleared[relation.column]
            if name in plan.values and plan.values[name] is None:
                plan.values[name] = row[relation.column]
    decided = {plan.layout.columns[name].source for name in plan.values}
    return dict.fromkeys(cleared.keys() - decided)


def _unchanged(value: Any, before: Any) -> bool:
    if type(value) is not type(before) or value != before:
        return False
    return not isinstance(value, list | dict) or codec.canonical(value) == codec.canonical(before)


def _was_held(plan: Plan, name: str, value: Any) -> bool:
    for record in plan.records.values():
        held = record.get(name)
        if held is value or (_unchanged(value, held) and not isinstance(value, Decimal)):
            return True
    return False


def _check_new(
    plan: Plan, column: Column, value: Any, chains: LinkChains, user: access.User
) -> None:
    problem = validation.check_value(column, value)
    if problem is None and column.kind == "link" and value is not None:
        problem = _check_typed_link(plan, column, value, chains, user)
    if problem:
        plan.problems.append(problem)


def _check_typed_link(
    plan: Plan, column: Column, value: Any, chains: LinkChains, user: access.User
) -> Problem | None:
    field: Any = column.field
    for relation in chains.relations:
        if relation.field is field:
            chains.load(relation, [value])
            members = chains.members_by_value(relation, list(plan.rows.values()))
            if chains.first_member(relation, value, members, plan.consulted) is not None:
                sentence = _("%s would lead back to the merged record itself.") % column.label
                return Problem(code="invalid", field=column.name, message=sentence)
    if target := find_schema(field.related_model):
        found = target.table.query().filter(**{field.target_field.attname: value})
        pks = list(found.values_list("pk", flat=True))
        apart = target is plan.schema and set(reads.scopes(target, pks).values()) != {plan.scope}
        if apart or access.unseen(target, user, pks):
            sentence = _("%s would not be valid. It is not one of the allowed values.")
            return Problem(code="invalid", field=column.name, message=sentence % column.label)
    return None


def _explain_cuts(plan: Plan, cuts: dict[Any, Row]) -> None:
    """The rules never saw the links that lead back into the set, but they are dropped values."""
    for name in plan.values:
        source = plan.layout.columns[name].source
        cut = [plan.rows[pk][source] for pk in cuts if source in cuts[pk]]
        if cut := [value for value in dict.fromkeys(cut) if value != plan.values[name]]:
            decision = plan.result.decisions[name]
            note = _("A link that led back to one of these records is dropped.")
            cleared = plan.values[name] is None
            own = source in cuts[plan.survivor]
            outcome = Outcome.CLEARED if cleared else Outcome.REPLACED
            plan.amended[name] = decision._replace(
                reason=note if cleared else f"{decision.reason} {note}",
                discarded=[*decision.discarded, *cut],
                outcome=outcome if own and decision.outcome != Outcome.CHOSEN else decision.outcome,
            )


def check_merged_row(plan: Plan, *, thorough: bool) -> None:
    """Take in what the survey of related rows found, and check the merged row as a whole."""
    table, row = plan.schema.table, plan.rows[plan.survivor]
    for (column, old), new in plan.related.repointed.items():
        if (row | plan.changes)[column] == old != new:
            plan.changes[column] = new
            if (name := table.fields[column].name) in plan.values:
                plan.values[name] = new
    plan.problems += plan.related.problems
    custom = plan.layout.json_name
    if custom and not all(_is_object(member[custom]) for member in plan.rows.values()):
        sentence = _("A record's “%s” holds something other than custom fields. Mend it first.")
        plan.problems.append(Problem(code="wrong_type", field=custom, message=sentence % custom))
    if plan.changes and not plan.problems:
        merged, members = row | plan.changes, list(plan.rows.values())
        plan.problems += validation.check_clean(table, merged, members)
        if thorough:
            plan.problems += validation.check_constraints_of(table, merged, plan.changes, members)


def _is_object(stored: Any) -> bool:
    return isinstance(stored, dict) or stored is JSON_NULL or is_empty(stored)
