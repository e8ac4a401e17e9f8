"""Tell from sample values whether a field holds people's names or organisations'."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from merge_rules.matching import company_names, normalise
from merge_rules.names import PARTICLES, TITLES, bare, split_name
from merge_rules.placeholders import is_placeholder
from merge_rules.text import word_set, words
from merge_rules.word_lists import common_given_names, given_names

_MOST_SAMPLES = 500
_LABELS = word_set("""
    home work office billing shipping delivery mailing main primary secondary default other address
    warehouse hq
""")
#: These are surnames or particles too.
_NOT_TELLING = PARTICLES | word_set("st co church house law bank bar mt eng ind des for")


def kind_of_names(values: Iterable[object]) -> str | None:
    """Give "full_name", "company", "" for addresses' labels, or None if the values do not tell."""
    texts = (text for text in map(normalise.as_text, values) if not is_placeholder(text))
    votes = Counter(map(_looks_like, islice(texts, _MOST_SAMPLES)))
    total, people, companies = votes.total(), votes["full_name"], votes["company"]
    if votes[""] > total / 2:
        return ""
    # A table of both is matched as people, since that never merges relatives on their address.
    if companies >= total / 5 and companies > 3 * people:
        return "company"
    return "full_name" if people and people >= total / 4 else None


def _looks_like(text: str) -> str | None:
    parts = words(text)
    if not parts:
        return None
    if _LABELS.issuperset(parts) or (parts[0].isdigit() and len(parts) > 2):
        return ""
    name, registration = company_names.read_company(text)
    telling = company_names.GENERIC_WORDS.intersection(name.split()) - _NOT_TELLING
    # A short legal form that is not in capitals may be a surname: Ana Sa, Wei Oy.
    last = text.split()[-1]
    formed = registration and (len(bare(last)) > 2 or not last.istitle() or "." in last)
    if telling or formed or parts[0] == "the" or "'s" in text.lower() or parts[-1] == "co":
        return "company"
    given = bare(split_name(text).get("first_name", ""))
    known = given in common_given_names() or bool(given_names().get(given))
    return "full_name" if 1 < len(parts) < 6 and (known or parts[0] in TITLES) else None
