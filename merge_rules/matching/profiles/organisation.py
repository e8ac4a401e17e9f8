"""Matching organisations.

The rival explanations of the scorer have other meanings here. A "household" is a group of branches
or sister companies, which share much of a name and a domain. A "workplace" is a building, whose
tenants share an address and sometimes a phone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, permutations
from typing import TYPE_CHECKING

import numpy as np

from merge_rules.matching import company_names, domains, emails, hashing
from merge_rules.matching.aspects import Grade, define
from merge_rules.matching.columns import Objects, ValueColumn
from merge_rules.matching.company_names import GENERIC_WORDS, Registration, WeighedName, word_list
from merge_rules.matching.compare import Compared, graded
from merge_rules.matching.facts import Doubts, Facts
from merge_rules.matching.hashing import Flags, Hashes, Indexes
from merge_rules.matching.keys import Key, first_letter, key
from merge_rules.matching.profiles.base import NAMES_DIFFER, Profile
from merge_rules.matching.rules import Confidence
from merge_rules.matching.statistics import Statistics, total_hashes, value_hashes
from merge_rules.translation import gettext_noop as _

if TYPE_CHECKING:
    from merge_rules.matching.table import RecordTable

#: How often branches of one organisation, and tenants of one building, share each value.
_SHARED_BY = {
    "email": (0.2, 0.01),
    "phone": (0.1, 0.1),
    "website": (0.8, 0.02),
    "unit": (0.01, 0.1),
    "postal_code": (0.1, 1),
    "city": (0.4, 1),
    "region": (0.6, 1),
    "country": (0.8, 1),
    "identifier": (0.05, 0.002),
}
#: A table is taken to hold at least this many names when a word's rarity is worked out.
_LEAST_NAMES = 1000
_GENERIC_RARITY = 0.15


class OrganisationProfile(Profile):
    name = "organisation"
    name_kinds = ("company",)
    clash_kinds = ("company", "identifier", "street", "phone")
    shareable = ("website",)
    readers = {**Profile.readers, "company": company_names.read_company, "website": domains.website}
    feeds = {**Profile.feeds, "email": ("email", "website")}
    defaults = {
        **Profile.defaults,
        **{
            kind: replace(Profile.defaults[kind], household=branches, workplace=tenants)
            for kind, (branches, tenants) in _SHARED_BY.items()
        },
        "street": define(
            "street",
            household=0.01,
            workplace=1,
            group="address",
            most_different=0.05,
            same=(0.68, 1e-4),
            variant=(0.15, 2e-5),
            typo=(0.09, 2e-5),
            similar=(0.03, 5e-4),
        ),
        "company": define(
            "company",
            household=0.5,
            same=(0.72, 2e-5),
            variant=(0.14, 2e-4),
            typo=(0.07, 1e-5),
            similar=(0.04, 1e-3),
        ),
        "website": define(
            "website", household=0.8, workplace=0.02, same=(0.87, 2e-5), shared=(0.03, 1e-4)
        ),
    }

    def email_domain(self, address: str) -> str:
        return domains.registered_domain(emails.work_domain(address))

    def holders(self, table: "RecordTable") -> Hashes:
        """Names with one first letter count as one holder, so that acronyms and typos do."""
        return table.columns["company"][0].reduced(first_letter)

    def other_counts(self, table: "RecordTable") -> Iterator[tuple[Hashes, Hashes]]:
        """Each word once for every different name that has it."""
        columns = table.columns["company"]
        scopes = np.tile(table.scopes, len(columns))
        codes, vocabulary = np.concatenate([c.codes for c in columns]), columns[0].vocabulary
        names, once = np.unique(hashing.mix(scopes, vocabulary.hashes[codes]), return_index=True)
        lists = [word_list(name) for name in vocabulary.texts[codes[once]]]
        sizes = [len(words) for words in lists]
        words = hashing.of_texts(chain.from_iterable(lists))
        places = np.fromiter(chain.from_iterable(map(range, sizes)), np.uint64)
        holders = hashing.mix(np.repeat(names, sizes), places)
        yield value_hashes("company word", np.repeat(scopes[once], sizes), words), holders

    def keys(self, table: "RecordTable") -> Iterator[list[Key]]:
        yield from super().keys(table)
        yield [
            key("company word", column.reduced(word))
            for column in table.columns["company"]
            for word in _KEY_WORDS
        ]

    def grade(
        self,
        table: "RecordTable",
        statistics: Statistics,
        kind: str,
        columns: tuple[ValueColumn, ValueColumn],
        left: Indexes,
        right: Indexes,
    ) -> Compared:
        one, two = columns
        if kind != "company":
            result = super().grade(table, statistics, kind, columns, left, right)
            if kind == "website" and "email" in (one.kind, two.kind):
                # Mail often goes to another domain than the website.
                result.grades[result.grades == Grade.DIFFERENT] = Grade.MISSING
            return result
        result = graded("value", one.vocabulary, one.codes[left], two.codes[right])
        (unequal,) = np.nonzero(result.grades == Grade.DIFFERENT)
        if not len(unequal):
            return result
        # Each distinct name is weighed once, and each distinct pair graded once.
        scopes = np.tile(table.scopes[left[unequal]], 2)
        codes = np.concatenate([result.left[unequal], result.right[unequal]])
        ids = hashing.mix(scopes, one.vocabulary.hashes[codes])
        _ids, first, numbers = np.unique(ids, return_index=True, return_inverse=True)
        names = _weighed(table, statistics, scopes[first], one.vocabulary.texts[codes[first]])
        halves = numbers.astype(np.int64).reshape(2, -1)
        pairs, back = np.unique(halves[0] << 32 | halves[1], return_inverse=True)
        grades = map(company_names.grade_names, names[pairs >> 32], names[pairs & 0xFFFFFFFF])
        result.grades[unequal] = np.fromiter(grades, np.int8, len(pairs))[back]
        return result

    def floors(self, facts: Facts) -> dict[Confidence, Flags]:
        related = _same_website(facts) | facts.agree("company")
        domain = related & facts.are("website", Grade.SAME) & ~_other_pages(facts)
        return {Confidence.POSSIBLE: domain | facts.same("identifier")}

    def safeguards(self, facts: Facts) -> Doubts:
        names = facts.columns("company")[:1]
        identified, phone = facts.same("identifier"), facts.same("phone")
        street = facts.are("street", Grade.SAME, Grade.VARIANT)
        # Every town has a Main Street.
        vague = street & ~facts.same("city") & ~facts.same("postal_code")
        street &= ~facts.where(vague, _without_numbers, *facts.columns("street"))
        same_name = facts.are("company", Grade.SAME)
        other_name = facts.agree("company") & ~same_name | facts.differ("company")
        # One street with a phone or a postal code is one place, whatever the town is called.
        settled = street & (phone | facts.same("postal_code"))
        elsewhere = facts.differ("street") | (facts.differ("city") & ~settled)
        elsewhere |= facts.differ("postal_code") & ~street
        abroad = facts.differ("country") | _phones_abroad(facts) | _form_abroad(facts)
        conflicts = self.common_conflicts(facts) | {
            NAMES_DIFFER: facts.are("company", Grade.DIFFERENT) | facts.differ("text"),
            _("They may be two branches."): elsewhere & ~identified,
            _("They are in different countries."): abroad,
            _("The legal forms differ."): facts.where(
                facts.agree("company"), _forms_differ, *names, details=True
            ),
            _("The names differ in a number or a country."): facts.where(
                other_name, company_names.names_another_unit, *names
            ),
            _("The websites differ."): facts.differ("website"),
        }
        remarked = facts.where(same_name, _remarks_differ, *names, details=True)
        domain = facts.are("website", Grade.SAME)
        other_phone = facts.are("phone", Grade.TYPO, Grade.DIFFERENT) | facts.extensions_differ()
        maybe_branch = (
            ~street & ~identified & (other_phone | _other_pages(facts) | facts.differ("region"))
        )
        backed = identified | street | phone | domain | facts.same("email")
        gaps = {
            _("They have different pages on one website."): _other_pages(facts) & maybe_branch,
            NAMES_DIFFER: (~same_name | remarked) & ~identified & (facts.holders("company") > 0),
            _("They may be two branches."): maybe_branch,
            _("No domain, phone, street or identifier agrees."): ~backed,
            _("They may be two people at one organisation."): _two_people(facts) & ~identified,
        }
        nameless = facts.holders("company") == 0
        gaps[NAMES_DIFFER] |= nameless & ~identified & ~facts.are("email", Grade.SAME)
        longer = facts.where(other_name & ~facts.are("company", Grade.TYPO), _not_acronyms, *names)
        suspect = maybe_branch | ((longer | remarked) & ~street & ~identified)
        return Doubts(
            conflicts=conflicts,
            gaps=gaps,
            proven=backed,
            separate=suspect | facts.any_of(v for k, v in conflicts.items() if k != NAMES_DIFFER),
        )


def _key_word(number: int, name: str) -> str:
    words = [word for word in word_list(name) if word not in GENERIC_WORDS and len(word) > 1]
    return words[number] if number < len(words) else ""


_KEY_WORDS = [partial(_key_word, number) for number in range(3)]


def _weighed(
    table: "RecordTable", statistics: Statistics, in_scopes: Hashes, names: Objects
) -> Objects:
    """Weigh each word of these names: 1 if one name in its scope has it, near 0 if all do."""
    scoped = list(zip(in_scopes.tolist(), names, strict=True))
    wanted = list({(scope, word) for scope, name in scoped for word in name.split()})
    scopes = np.array([scope for scope, _ in wanted], np.uint64)
    hashes = value_hashes("company word", scopes, hashing.of_texts(word for _, word in wanted))
    total = np.maximum(statistics.count(total_hashes("company", scopes)), _LEAST_NAMES)
    weights = np.log(total / np.maximum(statistics.count(hashes), 2)) / np.log(total / 2)
    rarity: dict[int, dict[str, float]] = defaultdict(dict)
    for (scope, word), weight in zip(wanted, np.maximum(weights, 0.01).tolist(), strict=True):
        generic = word in GENERIC_WORDS or len(word) == 1
        rarity[scope][word] = min(weight, _GENERIC_RARITY) if generic else weight
    return np.fromiter(
        (WeighedName(name, rarity[scope]) for scope, name in scoped), object, len(names)
    )


def _without_numbers(*streets: str) -> bool:
    return not any(map(str.isdigit, "".join(streets)))


def _forms_differ(one: Registration | None, two: Registration | None) -> bool:
    return bool(one and two and one.forms and two.forms and one.forms != two.forms)


def _remarks_differ(one: Registration | None, two: Registration | None) -> bool:
    return (one.remark if one else "") != (two.remark if two else "")


def _not_acronyms(a: str, b: str) -> bool:
    return not company_names.is_acronym(a, b) and not company_names.is_acronym(b, a)


def _other_pages(facts: Facts) -> Flags:
    """One domain, but a page for each: two shops on a marketplace, or two of a chain's branches."""
    return facts.same("website") & facts.any_of(
        (one != two) & (one != 0) & (two != 0)
        for column in facts.columns("website")
        for one, two in [(column.detail_codes[facts.left], column.detail_codes[facts.right])]
    )


def _form_abroad(facts: Facts) -> Flags:
    """One record gives a country, and the other a legal form that this country does not have."""
    countries, names = facts.columns("country")[:1], facts.columns("company")[:1]
    found = facts.none()
    if not countries or not names:
        return found
    for one, two in permutations((facts.left, facts.right)):
        stated = (countries[0].codes[one] != 0) & (names[0].detail_codes[one] == 0)
        stated &= (countries[0].codes[two] == 0) & (names[0].detail_codes[two] != 0)
        pairs = zip(
            names[0].details_of(two[stated]), countries[0].texts_of(one[stated]), strict=True
        )
        found[stated] |= np.array([company_names.is_foreign_to(*pair) for pair in pairs], bool)
    return found


def _phones_abroad(facts: Facts) -> Flags:
    """Both have a number with a country code, and no code is common to them."""

    def apart(*details: tuple[str, str, str] | None) -> bool:
        one, two = ({d[0] for d in details[side::2] if d and d[0]} for side in (0, 1))
        return bool(one and two and one.isdisjoint(two))

    return facts.where(facts.differ("phone"), apart, *facts.columns("phone"), details=True)


def _two_people(facts: Facts) -> Flags:
    """Without a website, records with different people's addresses may be those people."""

    def personal(*addresses: str) -> bool:
        return not any(map(emails.is_role_inbox, addresses))

    unsettled = facts.differ("email") & ~_same_website(facts)
    return facts.where(unsettled, personal, *facts.columns("email"))


def _same_website(facts: Facts) -> Flags:
    """Both records give the domain as their website, and not just in an email address."""
    return facts.any_of(
        grades == Grade.SAME
        for one, two, grades in facts.crosswise("website")
        if one.kind == two.kind == "website"
    )
