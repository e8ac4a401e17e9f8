"""Grade two normalised values of one kind. Each kind's own function is given unequal ones."""

import re
from collections.abc import Callable
from typing import Any

from jellyfish import metaphone
from rapidfuzz.distance import OSA, JaroWinkler, Prefix

from merge_rules.matching.aspects import DIFFERENT, INITIAL, MISSING, SAME, SHARED, Grade
from merge_rules.matching.emails import is_role_inbox
from merge_rules.phones import is_renumbered, one_has_prefix
from merge_rules.word_lists import related_names

#: The least Jaro-Winkler similarity of two names that are graded SIMILAR.
RESEMBLANCE = 0.8

_DIGITS = re.compile(r"[0-9]+")
_ROAD = re.compile(r"(?:st|ave|rd|dr|ln|ct|blvd|pl|ter|wy|pkwy)$")
_DOUBLED = re.compile(r"([^aeiou])(?=\1)")
_FILLING = re.compile(r"[0-9._-]")
_ENDING = re.compile(r"(?:[aeiouy]|[nlt]?[ae]|ine|ina)?$")


def is_typo(a: str, b: str, letters_per_slip: int = 7) -> bool:
    allowed = 1 + min(len(a), len(b)) // letters_per_slip
    return max(len(a), len(b)) > 3 and OSA.distance(a, b, score_cutoff=allowed) <= allowed


def differ_by_doubling(a: str, b: str) -> bool:
    """Whether two names are equal but for doubled consonants, as Philip and Phillip are."""
    return _DOUBLED.sub("", a) == _DOUBLED.sub("", b)


def _is_part(a: str, b: str, least: int) -> bool:
    short, long = (a, b) if len(a) < len(b) else (b, a)
    return len(short) >= least and (long.startswith(short) or long.endswith(short))


def _initial(a: str, b: str) -> Grade:
    return Grade.INITIAL if a[0] == b[0] else Grade.DIFFERENT


def _resemblance(a: str, b: str) -> Grade:
    return Grade.SIMILAR if JaroWinkler.similarity(a, b) >= RESEMBLANCE else Grade.DIFFERENT


def first_name(a: str, b: str) -> Grade:
    if len(a) == 1 or len(b) == 1:
        return _initial(a, b)
    known = related_names()
    shared = Prefix.similarity(a, b)
    # Mario and Maria, or Daniel and Daniela, are a brother and a sister more often than a slip.
    if shared > 3 and _ENDING.match(a, shared) and _ENDING.match(b, shared):
        return Grade.SIMILAR
    if b in known.get(a, ()):
        return Grade.VARIANT
    if is_typo(a, b):
        rhyming = a[1:] == b[1:] and metaphone(a) != metaphone(b)
        two_names = a in known and b in known and not differ_by_doubling(a, b)
        return Grade.SIMILAR if rhyming or two_names else Grade.TYPO
    if shared == min(len(a), len(b)) > 2:
        return Grade.VARIANT
    return _resemblance(a, b)


def last_name(a: str, b: str) -> Grade:
    if len(a) == 1 or len(b) == 1:
        return _initial(a, b)
    if is_typo(a, b):
        return Grade.TYPO
    return Grade.VARIANT if _is_part(a, b, 4) else _resemblance(a, b)


def middle_name(a: str, b: str) -> Grade:
    if len(a) == 1 or len(b) == 1:
        return _initial(a, b)
    return Grade.DIFFERENT if first_name(a, b) is Grade.DIFFERENT else Grade.TYPO


def birthdate(a: str, b: str) -> Grade:
    slips = OSA.distance(a, b)
    if slips == 1 or a == b[:4] + b[6:] + b[4:6]:
        return Grade.TYPO
    near = a[:3] == b[:3] or a[4:] == b[4:]
    return Grade.SIMILAR if slips == 2 and near else Grade.DIFFERENT


def email(a: str, b: str) -> Grade:
    (box_a, _, domain_a), (box_b, _, domain_b) = a.partition("@"), b.partition("@")
    if domain_a == domain_b == "gmail.com" and box_a.replace(".", "") == box_b.replace(".", ""):
        return Grade.VARIANT
    # Namesakes get jsmith and j.smith2, and their relatives asmith.
    numbered = box_a != box_b and _FILLING.sub("", box_a) == _FILLING.sub("", box_b)
    if numbered or (domain_a == domain_b and box_a[1:] == box_b[1:]):
        return Grade.DIFFERENT
    if not domain_a or not domain_b:
        return Grade.TYPO if is_typo(a, b, 10) else Grade.DIFFERENT
    in_box, in_domain = OSA.distance(box_a, box_b), OSA.distance(domain_a, domain_b)
    if in_box <= 1 and in_box + in_domain <= 2:
        return Grade.TYPO
    close = in_box <= min(2, len(box_a) // 3, len(box_b) // 3) and in_box + in_domain <= 3
    return Grade.SIMILAR if close else Grade.DIFFERENT


def phone(a: str, b: str) -> Grade:
    if a[-6:] == b[-6:] and (one_has_prefix(a, b) or is_renumbered(a, b)):
        return Grade.SAME
    if min(len(a), len(b)) >= 7 and (a.endswith(b) or b.endswith(a)):
        return Grade.VARIANT
    return code(a, b)


def code(a: str, b: str) -> Grade:
    return Grade.TYPO if is_typo(a, b, 1000) else Grade.DIFFERENT


def postal_code(a: str, b: str) -> Grade:
    if code(a, b) is Grade.TYPO:
        return Grade.TYPO
    nearby = Prefix.similarity(a, b) >= max(3, len(a) - 2, len(b) - 2)
    return Grade.SIMILAR if nearby else Grade.DIFFERENT


def street(a: str, b: str) -> Grade:
    numbers_a, numbers_b = _DIGITS.findall(a)[:1], _DIGITS.findall(b)[:1]
    if numbers_a == numbers_b:
        # One of them goes on with the kind of road, or with the town.
        if _is_part(a, b, 7):
            return Grade.VARIANT
        if is_typo(a, b) or (numbers_a and _ROAD.sub("", a) == _ROAD.sub("", b)):
            return Grade.TYPO
        if numbers_a and Prefix.similarity(a, b) >= 14:
            return Grade.TYPO
    same_road = is_typo(_DIGITS.sub("", a), _DIGITS.sub("", b))
    return Grade.SIMILAR if same_road else Grade.DIFFERENT


def label(a: str, b: str) -> Grade:
    """Names of companies and things, where "Store 12" is not a slip for "Store 13"."""
    if _DIGITS.findall(a) != _DIGITS.findall(b):
        return Grade.DIFFERENT
    if is_typo(a, b, 10):
        return Grade.TYPO
    return Grade.VARIANT if _is_part(a, b, 4) else Grade.DIFFERENT


def spelling(a: str, b: str) -> Grade:
    return Grade.TYPO if is_typo(a, b, 6) else Grade.DIFFERENT


#: Per kind: the grader, and the most edits that a pair can need, beyond its difference in length,
#: and still get a grade above DIFFERENT. For emails it is the most in all, and names have a test
#: of their own.
#: Kinds that are not listed are the same or different.
BY_KIND: dict[str, tuple[Callable[[str, str], Grade], int]] = {
    "first_name": (first_name, 0),
    "last_name": (last_name, 0),
    "middle_name": (middle_name, 0),
    "birthdate": (birthdate, 4),
    "email": (email, 3),
    "phone": (phone, 1),
    "company": (label, 2),
    "job_title": (spelling, 2),
    "street": (street, 6),
    "unit": (spelling, 2),
    "postal_code": (postal_code, 2),
    "city": (spelling, 2),
    "identifier": (code, 1),
    "text": (label, 2),
}


def is_within_reach(kind: str, edits: Any, gap: Any) -> Any:
    """Whether values, or arrays of them, are near enough for their grader. Not for names."""
    reach = BY_KIND[kind][1]
    return edits <= (reach if kind == "email" else gap + reach)


def of_values(kind: str, a: str, b: str) -> int:
    """Grade any two values of one kind. "" is a missing one."""
    if not (a and b):
        return MISSING
    if a == b:
        if kind == "email" and is_role_inbox(a):
            return SHARED
        return INITIAL if len(a) == 1 and kind.endswith("_name") else SAME
    if kind not in BY_KIND:
        # Where email domains differ, the addresses differ too, and that is counted.
        return MISSING if kind == "email_domain" else DIFFERENT
    gap = abs(len(a) - len(b))
    if not (kind.endswith("_name") or is_within_reach(kind, OSA.distance(a, b), gap)):
        return DIFFERENT
    found = int(BY_KIND[kind][0](a, b))
    is_role = kind == "email" and found != DIFFERENT and (is_role_inbox(a) or is_role_inbox(b))
    return DIFFERENT if is_role else found
