"""Whether two records of one person name the same employer."""

from rapidfuzz import fuzz

from merge_rules.matching import normalise
from merge_rules.text import words

_ALIKE = 80


def same_employer(first: str, second: str) -> bool:
    """False only for names that clearly differ. A short form, an acronym or a typo is the same."""
    one, other = normalise.company(first), normalise.company(second)
    if one in other or other in one or fuzz.ratio(one, other) >= _ALIKE:
        return True
    return _initials(first).startswith(other) or _initials(second).startswith(one)


def _initials(name: str) -> str:
    return "".join(word[0] for word in words(name) if word not in ("the", "of", "and", "for"))


def work_domain(email: str) -> str:
    """The domain of an address, unless anyone can have an address there."""
    return normalise.email_domain(email)
