"""When two records are certainly one person.

They need one name, something that belongs to one person, and nothing that speaks against it. What
a household or an office shares is never enough.
"""

import re
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import OSA

from merge_rules.matching.aspects import (
    DIFFERENT,
    INITIAL,
    MISSING,
    SAME,
    SHARED,
    SIMILAR,
    TYPO,
    VARIANT,
)
from merge_rules.matching.compare import is_shared
from merge_rules.matching.emails import Owner, is_misspelt, owner_of, work_domain
from merge_rules.matching.facts import Doubts, Facts, Reasons
from merge_rules.matching.grade import differ_by_doubling, is_typo
from merge_rules.matching.hashing import Flags, Indexes
from merge_rules.matching.person_names import COUPLE, Spelling
from merge_rules.matching.profiles.base import NAMES_DIFFER
from merge_rules.matching.profiles.mobiles import Mobiles
from merge_rules.matching.profiles.name_forms import scripts_of
from merge_rules.matching.statistics import value_hashes
from merge_rules.translation import gettext_noop as _
from merge_rules.word_lists import common_given_names, given_names, nickname_pairs, related_names

#: A man's and a woman's form of one surname, with a space between them.
_GENDERED = re.compile(
    r"""
    (.{2,}) (?:
        (ov|ev|in) \ \1\2a | ([sc]k)(?:i|y|iy|ii) \ \1\3a(?:ya|ia)?    # Russian, Polish
      | (?:a|e[kc]|) \ \1[kc]?ova | y \ \1a                          # Czech
      | os \ \1ou | [ia]s \ \1[ia]                                   # Greek
      | son \ \1dottir                                               # Icelandic
      | (?:as|is|us) \ \1(?:iene|[aiu]?[iy]?te)                      # Lithuanian
    )
    | bin(.+) \ bint[ie]?\4                                          # Arabic, Malay
    """,
    re.VERBOSE,
)
_VIETNAMESE = re.compile("[đơư\u1ea0-\u1ef9]")
_UMLAUTS = re.compile(r"(?<=[aou])e")
_ALPHABETS = ("", "CYRILLIC", "GREEK")

#: How two unequal given names are related. Plausible is a slip between unlisted names, or a
#: nickname that is a name too, as Jack is for John. One name is a nickname, or a real name and a
#: misspelling of it that is nobody's name.
_TWO_NAMES, _UNSURE, _PLAUSIBLE, _ONE_NAME = range(4)
# As plain numbers, which NumPy compares much faster.
_OTHERS, _UNSTATED, _FIRST_NAME, _INITIAL_AND_SURNAME, _WHOLE_NAME = map(int, Owner)


def safeguards(facts: Facts) -> Doubts:
    owner = _email_owners(facts)
    email, identified = (owner > _OTHERS) | _misspelt_email(facts), facts.same("identifier")
    # An address that names nobody, given with two jobs, may be a department's.
    email &= ~((owner == _UNSTATED) & facts.differ("job_title"))
    mobiles = Mobiles(facts)
    same_first = facts.are("first_name", SAME)
    # Looking up a numbering plan is slow, and an own email with the same name needs no more.
    mobile = mobiles.same(~(email & same_first & facts.same("last_name")))
    mobile &= ~_may_be_relatives(facts, mobile & ~email)
    born = _same_birthdate(facts)
    placed = facts.agree("phone") | facts.agree("street")
    nameless = facts.holders("first_name", "last_name") == 0

    # Twins share a date of birth, and may share a parent's email or phone. So the less the first
    # names agree, the more the rest must belong to this one person.
    likeness = _first_name_likeness(facts)
    theirs = mobile | identified
    spelt_out = (owner == _FIRST_NAME) | (owner == _WHOLE_NAME)
    near = (likeness == _ONE_NAME) | facts.are("first_name", INITIAL)
    first = same_first | (near & (theirs | (owner > _UNSTATED)))
    first |= (likeness == _PLAUSIBLE) & spelt_out & ~born
    proofs = email.astype(np.int8) + mobile + born + identified
    same_last = facts.are("last_name", SAME)
    last = same_last | (facts.agree("last_name") & (email | theirs | placed))
    # Last names change, while an address goes on spelling the old one.
    renamed = (first & (proofs > 1) & (born | identified | (owner > _UNSTATED))) | (
        same_first & (owner >= _INITIAL_AND_SURNAME)
    )
    named = (first & last) | _may_be_renamed(facts, renamed & ~last)
    # Some records lack part of the name, or all of it.
    no_first = facts.are("first_name", MISSING)
    named |= no_first & (
        (proofs > 1) & ~facts.differ("last_name") | (same_last & (owner > _UNSTATED))
    )
    named |= nameless & (email | identified)

    relatives = facts.are("first_name", DIFFERENT) & (likeness == _TWO_NAMES)
    # Strangers share a name and a date of birth now and then.
    elsewhere = facts.any_of(map(facts.differ, ("email", "phone", "city", "region", "country")))
    personal = email | theirs | (born & (placed | ~elsewhere))
    name_conflicts = _name_conflicts(facts, likeness)
    unnamed = ~named & (personal | ~(same_first & facts.agree("last_name")))
    unnamed &= ~facts.any_of(name_conflicts.values())
    lacking = (facts.holders("first_name") < 2) | (facts.holders("last_name") < 2)
    shared = facts.are("email", SAME, SHARED) & ~personal & ~born
    return Doubts(
        conflicts=name_conflicts
        | {
            _("The genders or salutations differ."): _genders_differ(facts),
            _("One record names a couple or a family."): _one_is_a_couple(facts),
            _("The phone extensions differ."): facts.extensions_differ(),
            _("The mobile numbers differ."): mobiles.differ(),
            _("They name different organisations."): nameless & facts.differ("company"),
        },
        gaps={
            NAMES_DIFFER: unnamed & ~lacking,
            _("A name is missing or incomplete."): unnamed & lacking,
            _("The email address may be a family's, an office's or someone else's."): shared,
            _("They may be parent and child."): (facts.holders("suffix") == 1)
            & ~(born & (placed | (proofs > 1)))
            & ~identified,
            _(
                "Nothing that belongs to one person agrees, such as an own email, a mobile number, "
                "a date of birth or an identifier."
            ): ~personal & ~born & ~shared,
            _("They may be namesakes."): ~personal & born,
        },
        proven=email | theirs,
        separate=relatives & ~facts.agree("birthdate") & ~identified,
    )


# Names


def _name_conflicts(facts: Facts, likeness: Indexes) -> Reasons:
    (given,), (middle,), (family,) = (
        facts.table.columns[part] for part in ("first_name", "middle_name", "last_name")
    )
    inexact = facts.are("last_name", VARIANT, TYPO, SIMILAR, DIFFERENT)
    detailed = facts.with_details((given, family))
    spelt = detailed[0] | detailed[1]
    middles = facts.where(
        facts.are("middle_name", TYPO),
        lambda a, b: _likeness(a, b) == _TWO_NAMES,
        middle,
    )
    alike = spelt & ~facts.comparison.swapped & facts.agree("first_name")
    return {
        _("The first names are two different names."): (likeness == _TWO_NAMES),
        _("The middle names differ."): facts.differ("middle_name") | middles,
        _("The names are written with different letters or marks."): facts.where(
            alike & facts.are("first_name", SAME), _written_apart, given, family, details=True
        ),
        _("The double surnames differ."): facts.where(
            inexact & spelt, _double_names_differ, family, details=True
        ),
        _("The surnames are a man's and a woman's."): facts.where(inexact, _gendered, family),
    }


def _may_be_renamed(facts: Facts, pairs: Flags) -> Flags:
    """Those of these pairs in which it is really the surname that differs or is missing.

    With the family name typed first, Zhou Ming and Zhou Hong are siblings. With the first of two
    surnames read as a middle name, Luis Ortega Ruiz and Luis Ortega Sanz are father and son.
    """

    def are_given_names(first: str, other: str, middle: str, same: str) -> bool:
        known = given_names()
        inner = middle if middle == same and len(middle) > 1 else ""
        return bool(known.get(first) or known.get(other)) and (not inner or bool(known.get(inner)))

    columns = (*facts.table.columns["first_name"], *facts.table.columns["middle_name"])
    return facts.where(pairs, are_given_names, *columns) | (pairs & ~facts.differ("last_name"))


def _first_name_likeness(facts: Facts) -> Indexes:
    found = np.full(len(facts.left), _UNSURE, np.int8)
    compared = facts.comparison.aspects["first_name"]
    vocabulary = facts.table.columns["first_name"][0].vocabulary
    (at,) = (facts.are("first_name", VARIANT, TYPO, SIMILAR, DIFFERENT) & facts.wanted).nonzero()
    if not len(at):
        return found
    one, two = compared.left[at], compared.right[at]
    found[at] = list(map(_likeness, vocabulary.texts[one], vocabulary.texts[two]))
    # A spelling that several people in the table bear is a name, though no list has it.
    slips = (found[at] > _UNSURE) & (compared.grades[at] == TYPO)
    if len(slipped := at[slips]):
        hashes = vocabulary.hashes[np.array([one[slips], two[slips]])]
        scopes = facts.table.scopes[facts.left[slipped]]
        borne = np.logical_and(*facts.statistics.count(value_hashes("name", scopes, hashes)))
        found[slipped[borne]] = _UNSURE
        # Without vowels or tones, one letter is often all that tells two names apart.
        for side in (facts.left, facts.right):
            foreign = [
                script not in _ALPHABETS for script in scripts_of(facts.table, side[slipped])
            ]
            found[slipped[foreign]] = _UNSURE
    # A slip in the ending could also make a sister's name.
    doubtful = facts.differ("first_name")
    found[doubtful & (found == _PLAUSIBLE)] = _UNSURE
    found[doubtful & (found == _ONE_NAME)] = _PLAUSIBLE
    return found


@lru_cache(maxsize=2**14)
def _likeness(a: str, b: str) -> int:
    known, related = given_names(), related_names()
    if {known.get(a), known.get(b)} == {"f", "m"}:
        return _TWO_NAMES
    close = OSA.distance(a, b) <= (1 if min(len(a), len(b)) < 6 else 2)
    if (a, b) in nickname_pairs() and (not close or min(len(a), len(b)) <= 3 or a in b or b in a):
        shortened = abs(len(a) - len(b)) > 1 or min(len(a), len(b)) < 4 or a in b or b in a
        return _ONE_NAME if shortened else _PLAUSIBLE
    if len(a) != len(b) and _UMLAUTS.sub("", a) == _UMLAUTS.sub("", b) and a[-1] == b[-1]:
        return _ONE_NAME
    if a in known and b in known:
        # No parents call their twins Philip and Phillip.
        if known[a] and known[a] == known[b] and differ_by_doubling(a, b):
            return _ONE_NAME
        # Bob and Rob may both be Robert.
        cousins = not related.get(a, frozenset()).isdisjoint(related.get(b, ())) and not close
        return _UNSURE if cousins or a in b or b in a else _TWO_NAMES
    # A letter before a name, or a vowel after it, often marks a woman: Ni Made, Pani.
    short, long = sorted((a, b), key=len)
    marked = long[1:] == short or (long[:-1] == short and long[-1] in "aeiy")
    if is_typo(a, b) and OSA.distance(a, b) == 1 and not marked:
        return _ONE_NAME if a in known or b in known else _PLAUSIBLE
    return _UNSURE


def _written_apart(*spellings: Spelling | None) -> bool:
    """Whether names that are equal in ASCII differ as they were written: Hùng and Hưng."""
    given_a, given_b, family_a, family_b = (each or Spelling() for each in spellings)
    if family_a.written + given_a.written == family_b.written + given_b.written:
        return False
    if (given_a.script or family_a.script) != (given_b.script or family_b.script):
        return False
    if given_a.written and given_b.written and given_a.written != given_b.written:
        return True
    if family_a.script and family_b.script:
        return family_a.written != family_b.written
    # Accents are often left out. But in a Vietnamese name that has some, no mark is a tone too.
    one, two = given_a.written + family_a.written, given_b.written + family_b.written
    toned = bool(one and two and _VIETNAMESE.search(one + two))
    return toned and given_a.written != given_b.written


def _double_names_differ(one: Spelling | None, two: Spelling | None) -> bool:
    """Ortega Ruiz and Ortega Sanz are a father and his son."""
    if not one or not two or len(one.words) != len(two.words):
        return False
    return any(OSA.distance(a, b) > 1 for a, b in zip(one.words, two.words, strict=True))


def _gendered(a: str, b: str) -> bool:
    return a[:2] == b[:2] and bool(
        _GENDERED.fullmatch(f"{a} {b}") or _GENDERED.fullmatch(f"{b} {a}")
    )


def _genders_differ(facts: Facts) -> Flags:
    """Also where one record is "Mrs. John Smith", and the other states no gender."""

    def against_the_name(a: str, b: str, name_a: str, name_b: str) -> bool:
        usual = given_names().get(name_b if a else name_a)
        return {a or b, usual} == {"f", "m"}

    columns = facts.columns("gender")
    if not columns:
        return facts.none()
    one_states = facts.holders("gender") == 1
    implied = facts.where(
        one_states, against_the_name, *columns, *facts.table.columns["first_name"]
    )
    return implied | facts.where(
        facts.differ("gender"), lambda a, b: COUPLE not in (a, b), *columns
    )


def _one_is_a_couple(facts: Facts) -> Flags:
    stated = (facts.holders("gender") > 0) & ~facts.same("gender")
    return facts.where(
        stated, lambda a, b: (a == COUPLE) != (b == COUPLE), *facts.table.columns["gender"]
    )


# What belongs to one person


def _email_owners(facts: Facts) -> Indexes:
    """For each pair, the most personal `Owner` among the addresses that its records share."""
    found = np.full(len(facts.left), _OTHERS, np.int8)
    (given,), (family,) = facts.table.columns["first_name"], facts.table.columns["last_name"]
    for column, _other, grades in facts.crosswise("email"):
        equal = (grades == SAME) | (grades == VARIANT)
        (at,) = (equal & facts.wanted & (found < _WHOLE_NAME)).nonzero()
        if not len(at):
            continue
        left = facts.left[at]
        at = at[~is_shared(facts.table, facts.statistics, "email", left, column.codes[left])]
        sides = (facts.left[at], facts.right[at])
        owners = map(
            _owner,
            column.texts_of(sides[0]),
            *(part.texts_of(side) for part in (given, family) for side in sides),
            *(family.details_of(side) for side in sides),
        )
        found[at] = np.maximum(found[at], np.fromiter(owners, np.int8, len(at)))
    return found


def _owner(
    address: str,
    given: str,
    given_too: str,
    family: str,
    family_too: str,
    *spellings: Spelling | None,
) -> Owner:
    surnames = {family, family_too}.union(*(each.words for each in spellings if each))
    return owner_of(address, {given, given_too} - {""}, surnames - {""})


def _misspelt_email(facts: Facts) -> Flags:
    found = facts.are("email", TYPO) & facts.same("first_name") & facts.same("last_name")
    if np.count_nonzero(found):
        compared, columns = facts.comparison.aspects["email"], facts.table.columns
        addresses = columns["email"][0].vocabulary.texts
        names = (
            columns[part][0].texts_of(facts.left[found]) for part in ("first_name", "last_name")
        )
        one, two = addresses[compared.left[found]], addresses[compared.right[found]]
        found[found] = list(map(is_misspelt, one, two, *names))
    return found


def _may_be_relatives(facts: Facts, pairs: Flags) -> Flags:
    """Those of these pairs that may be a parent and a child on one mobile number.

    Each has a private address of their own, or one's surname is the other's first name.
    """

    def both_private(*addresses: str) -> bool:
        return all(any(a and not work_domain(a) for a in addresses[side::2]) for side in (0, 1))

    def are_given_names(*names: str) -> bool:
        return common_given_names().issuperset(names)

    own = facts.where(pairs & facts.are("email", DIFFERENT), both_private, *facts.columns("email"))
    swapped = pairs & facts.comparison.swapped
    return own | facts.where(swapped, are_given_names, *facts.table.columns["first_name"])


def _same_birthdate(facts: Facts) -> Flags:
    """The first of January usually means that only the year is known."""

    def is_a_day(*dates: str) -> bool:
        return any(len(date) > 5 and date[4:] != "0101" for date in dates)

    return facts.where(facts.same("birthdate"), is_a_day, *facts.columns("birthdate"))
