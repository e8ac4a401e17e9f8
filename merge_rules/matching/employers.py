"""Whether two records of one person name the same employer."""

from functools import lru_cache

from merge_rules.matching import emails
from merge_rules.matching.aspects import Grade
from merge_rules.matching.company_names import GENERIC_WORDS, WeighedName, grade_names, read_company


def same_employer(first: str, second: str) -> bool:
    """False only for names that clearly differ. A short form, an acronym or a typo is the same."""
    one, two = (read_company(name)[0] for name in (first, second))
    if one.replace(" ", "") in two.replace(" ", "") or two.replace(" ", "") in one.replace(" ", ""):
        return True
    return _grade(one, two, generic_weight=0.5) <= Grade.TYPO


@lru_cache(maxsize=2**14)
def grade_employers(one: str, two: str) -> Grade:
    """Grade two names in their standard spelling. Words such as "group" alone make no match."""
    return _grade(one, two, generic_weight=0.15)


def _grade(one: str, two: str, *, generic_weight: float) -> Grade:
    rarity = {w: generic_weight if w in GENERIC_WORDS else 1.0 for w in f"{one} {two}".split()}
    return grade_names(WeighedName(one, rarity), WeighedName(two, rarity))


def work_domain(email: str) -> str:
    """The domain of an address, unless anyone can have an address there."""
    return emails.work_domain(emails.email(email))
