"""What becomes of the values that lose: a few spill into another field, the rest are listed."""

from collections.abc import Hashable
from datetime import date
from typing import Any

from .combining import parts
from .draft import MergeState
from .rule import Rule
from .values import alike_key, detached, is_empty
from .vocabulary import JOINS, PICKS


def spill(draft: MergeState) -> None:
    """Move each spilling rule's best loser into its target. The first rule to fill one keeps it."""
    spills: dict[str, tuple[Rule, int]] = {}
    for rule in draft.document.spilling:
        if rule.spill_to and rule.decides and rule.spill_to not in spills:
            loser = _spilling_record(draft, rule, rule.decides[0], rule.spill_to)
            if loser is not None:
                spills[rule.spill_to] = rule, loser
    for target in spills:
        draft.kept.pop(target, None)
    for target, (rule, loser) in spills.items():
        field = rule.decides[0]
        value = draft.rows[loser][field]
        draft.set_value(target, value, ("spilled", (loser,), field))
        draft.kept[field].add(rule.key(value))


def _spilling_record(draft: MergeState, rule: Rule, field: str, target: str) -> int | None:
    if field not in draft.values or target not in draft.values:
        return None
    if draft.bases[target][0] in ("typed", "chosen"):
        return None
    # Typing nothing says that the old values are not wanted.
    spills_typed = draft.document.safeguards.spill_after_typing and not is_empty(
        draft.values[field]
    )
    if draft.bases[field][0] == "typed" and not spills_typed:
        return None
    if draft.rule_for(target).strategy == "do_not_merge" or draft.bases[target][0] == "refusal":
        return None
    value = draft.values[field]
    if type(value) is str and all(row.get(field, value) == value for row in draft.rows):
        return None
    winner, occupant = rule.key(value), draft.values[target]
    is_placeholder = draft.document.safeguards.placeholders.get(target)
    if not (is_empty(occupant) or (is_placeholder and is_placeholder(occupant))):
        is_own = target in draft.own and rule.key(draft.own[target]) == rule.key(occupant)
        if is_own or rule.key(occupant) != winner:
            return None
    for at in draft.ranker(rule).rank((field,)).order:
        if field in draft.rows[at] and rule.key(draft.rows[at][field]) != winner:
            return at
    return None


def discarded(draft: MergeState) -> dict[str, list[Any]]:
    """Return the values that are neither alike the result nor part of it, once each, in order."""
    values = draft.values
    differing: dict[str, list[Any]] = {}
    for row in draft.stored:
        for field, value in row.items():
            result = values.get(field, value)
            if result is not value and (result != value or type(result) is not type(value)):
                if field in differing:
                    differing[field].append(value)
                else:
                    differing[field] = [value]
    deciders, default = draft.document.deciders, draft.document.default
    for field in list(differing):
        rule, others = deciders.get(field, default), differing[field]
        plain = rule.key is alike_key and rule.strategy in PICKS and field not in draft.kept
        if not (plain and _all_unlike(values[field], others)):
            differing[field] = _lost(draft, rule, field, others)
            if not differing[field]:
                del differing[field]
    return differing


def restore_spellings(draft: MergeState, lost: dict[str, list[Any]]) -> None:
    """List discarded values as they were stored, and add those that standardising emptied."""
    for original, row in zip(draft.originals, draft.stored, strict=True):
        for field, values in lost.items():
            old, new = original.get(field), row.get(field)
            respelt = old is not new and new in values
            if respelt and not any(other.get(field) == new for other in draft.originals):
                values[values.index(new)] = detached(old)
        for field in original.keys() - row.keys():
            if field in draft.values and original[field] not in lost.setdefault(field, []):
                lost[field].append(detached(original[field]))


def _all_unlike(result: Any, others: list[Any]) -> bool:
    """A quick test for the usual case: text, whole numbers or dates of which no two are alike."""
    kind = type(result)
    if len(others) == 1 and type(others[0]) is kind is str:
        return bool(result.strip().casefold() != others[0].strip().casefold())
    if kind not in (str, int, date):
        return False
    seen = [result.strip().casefold() if kind is str else result]
    for value in others:
        if type(value) is not kind:
            return False
        key = value.strip().casefold() if kind is str else value
        if key in seen:
            return False
        seen.append(key)
    return True


def _lost(draft: MergeState, rule: Rule, field: str, others: list[Any]) -> list[Any]:
    key, result = rule.key, draft.values[field]
    seen: set[Hashable] = {key(result), *draft.kept.get(field, ())}
    if rule.strategy in JOINS and draft.bases[field][0] != "unusable":
        pieces = result.split(rule.delimiter) if isinstance(result, str) else ()
        seen.update(map(key, (*pieces, *parts(rule, result))))
        others = [part for value in others for part in parts(rule, value)]
    lost = []
    for value in others:
        if (likeness := key(value)) not in seen:
            seen.add(likeness)
            lost.append(detached(value))
    return lost
