"""Keeping an amount in its own currency when a rule or a person decides the amount alone."""

from typing import Any

from django.utils.translation import gettext as _

from crm_merge.merge.plan import Plan
from crm_merge.schema.columns import Column
from merge_rules import Decision, Outcome, Problem, is_empty


def keep_with_amounts(plan: Plan) -> None:
    """Take the currency from where the amounts came from, or hold a result that mixes two."""
    for currency in plan.layout.currencies:
        name = currency.name
        held = {pk: r[name] for pk, r in plan.records.items() if not is_empty(r.get(name))}
        if name not in plan.values or not any(
            value != plan.values[name] for value in held.values()
        ):
            continue
        typed = [c for c in [currency, *plan.layout.amounts_in(currency)] if _is_typed(plan, c)]
        sources = {pk: held[pk] for pk in _sources(plan, currency) if pk in held}
        wanted = set(sources.values())
        if typed or wanted <= {plan.values[name]}:
            continue
        if len(wanted) > 1 or name in plan.rules.named or name in plan.request.overrides:
            sentence = _(
                "The merged amount and %s would not agree, because these records use different "
                "currencies. Choose the amount and its currency from one record."
            )
            plan.problems.append(Problem("mixed_currencies", name, sentence % currency.label))
        else:
            _replace(plan, name, sources, list(dict.fromkeys(held.values())))


def _is_typed(plan: Plan, column: Column) -> bool:
    choice = plan.choices.get("overrides", {}).get(column.name)
    return isinstance(choice, dict) and "value" in choice


def _sources(plan: Plan, currency: Column) -> list[Any]:
    """The records whose amounts went into the result. A maximum depends on them all."""
    found = []
    for amount in plan.layout.amounts_in(currency):
        name = amount.name
        if plan.values.get(name):
            decision = plan.result.decisions[name]
            strategy = plan.rules.engine.rule_for(name).strategy
            compared = strategy in ("max", "min") and decision.outcome != Outcome.CHOSEN
            candidates = plan.records if compared else decision.sources
            found += [pk for pk in candidates if plan.records[pk].get(name)]
    return found


def _replace(plan: Plan, name: str, sources: dict[Any, Any], held: list[Any]) -> None:
    value = plan.values[name] = next(iter(sources.values()))
    same = value == plan.records[plan.survivor].get(name)
    plan.amended[name] = Decision(
        value=value,
        sources=list(sources)[:1],
        reason=_("It comes from the same record as the amount."),
        discarded=[other for other in held if other != value],
        outcome=Outcome.KEPT if same else Outcome.REPLACED,
        rule=None,
    )
