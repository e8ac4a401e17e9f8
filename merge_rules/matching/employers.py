"""Whether two records of one person name the same employer."""

from collections import defaultdict

from merge_rules.matching import emails
from merge_rules.matching.aspects import Grade
from merge_rules.matching.company_names import GENERIC_WORDS, WeighedName, grade_names, read_company


def same_employer(first: str, second: str) -> bool:
    """False only for names that clearly differ. A short form, an acronym or a typo is the same."""
    one, two = (read_company(name)[0] for name in (first, second))
    if one.replace(" ", "") in two.replace(" ", "") or two.replace(" ", "") in one.replace(" ", ""):
        return True
    rarity = defaultdict(lambda: 1.0, dict.fromkeys(GENERIC_WORDS, 0.5))
    return grade_names(WeighedName(one, rarity), WeighedName(two, rarity)) <= Grade.TYPO


def work_domain(email: str) -> str:
    """The domain of an address, unless anyone can have an address there."""
    return emails.work_domain(emails.email(email))
