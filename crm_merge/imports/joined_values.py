"""Replacing one record's part of a value that a merge joined, such as its tags or its notes."""

from typing import Any

from crm_merge.imports.row_values import UNKNOWN
from merge_rules import is_empty
from merge_rules.survivorship.combining import parts
from merge_rules.survivorship.rule import Rule
from merge_rules.survivorship.vocabulary import JOINS


def is_joined(rule: Rule, held: Any, new: Any) -> bool:
    kinds = {type(value) for value in (held, new) if not is_empty(value)}
    return rule.strategy in JOINS and kinds in ({str}, {list})


def rejoined(rule: Rule, held: Any, old: Any, new: Any, others: list[Any]) -> tuple[Any, bool]:
    """Replace one member's parts of a joined value. Also returns whether all its old parts left."""

    def pieces(value: Any) -> list[Any]:
        if value is UNKNOWN or is_empty(value):
            return []
        if isinstance(value, str) and not rule.split:
            paragraphs = value.replace("\r\n", "\n").split(rule.delimiter or "\n")
            return [piece for piece in paragraphs if piece.strip()]
        return parts(rule, value)

    def key(piece: Any) -> str:
        text = str(piece).strip()
        return text.casefold() if rule.ignore_case else text

    was, now = set(map(key, pieces(old))), {key(piece): piece for piece in pieces(new)}
    shared = {key(piece) for value in others for piece in pieces(value)}
    have = set(map(key, pieces(held)))
    added = [piece for k, piece in now.items() if k not in was and k not in have]
    result, place, is_whole = [], None, True
    for piece in pieces(held):
        is_lost = key(piece) in was and key(piece) not in now
        # A note that the source has added to is still there, inside the longer one.
        is_inside = not rule.split and any(key(piece) in key(one) for one in added)
        if not ((is_lost and key(piece) not in shared) or (is_inside and key(piece) not in now)):
            result.append(now.get(key(piece), piece) if key(piece) in was else piece)
            is_whole &= not is_lost
        place = len(result) if key(piece) in was else place
    place = len(result) if place is None else place
    result[place:place] = added
    is_list = isinstance(held, list) or isinstance(new, list)
    return result if is_list else (rule.delimiter or "\n").join(result), is_whole


def in_joined_text(held: Any, old: Any, new: Any, others: list[Any]) -> str | None:
    """Replace the row's part of a text that earlier rules or a person have joined."""
    if not (isinstance(held, str) and isinstance(old, str | None) and isinstance(new, str | None)):
        return None
    rest = held.replace(old, "", 1) if old else held
    kept = [value for value in others if isinstance(value, str) and value in rest]
    if not (old and old in held and kept) or held in others or all(v in (new or "") for v in kept):
        return None
    return held.replace(old, new or "", 1).strip(" \n,;|")
