"""Searching text in any case, with or without accents, and phone numbers in any notation.

A search is a list of regular expressions that PostgreSQL and Python, and so SQLite, read alike.
They spell out each letter's forms, so no extension, locale or collation affects the result.
Text that we store to search it goes through `searchable()`, and needs no regular expression.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from anyascii import anyascii
from django.db import connection
from django.db.models import BooleanField, F, Func, JSONField, Q, TextField, Value
from django.db.models.functions import Cast, Collate, Concat, StrIndex
from django.db.models.lookups import GreaterThan, IContains, Regex

from merge_rules.phones import read_phone

_MOST_TERMS = 8
_LATIN = (*range(0x41, 0x5B), *range(0x61, 0x7B), *range(0xC0, 0x250), *range(0x1E00, 0x1F00))
_GREEK_AND_CYRILLIC = (*range(0x370, 0x530), *range(0x1F00, 0x2000))
_APOSTROPHES = "'\u2019\u02bc"
_ACCENT = "[\u0300-\u036f]"
#: A term is a word, or a whole phone number with the spaces in it.
_TERM = re.compile(
    r"(?P<number>[+(]*[0-9](?:[ ()./-]{0,3}[0-9]){5,}(?: ?(?:x|ext\.?) ?[0-9]+)?(?!\S))|\S+"
)
_BETWEEN_DIGITS = "[ ()./\u00a0\u2010-\u2015-]{0,3}"
_NATIONAL_DIGITS = 10
_FEWEST_DIGITS = 5
_FEW_LINES = 3
_NUMBER = re.compile(f"[0-9](?:{_BETWEEN_DIGITS}[0-9]){{{_FEWEST_DIGITS - 1},}}")


@dataclass(frozen=True, slots=True)
class Term:
    """One thing that a search must find."""

    text: str
    #: If it may be a phone number: its digits without the prefixes that depend on the notation.
    digits: tuple[str, ...] = ()

    @property
    def pattern(self) -> str:
        return self._pattern(_any_of, f"{_ACCENT}*")

    @property
    def substrings(self) -> list[str]:
        """The texts of which `searchable()` has at least one, if it has this term."""
        # Whatever has a number as it was typed has its digits too.
        if any(digits in searchable(self.text) for digits in self.digits):
            return list(self.digits)
        return [one_line(self.text) or self.text, *self.digits]

    @property
    def json_pattern(self) -> str:
        """The pattern for JSON in which everything but ASCII is escaped."""
        return self._pattern(_any_of_escaped, r"(?:\\u03[0-6].)*")

    def _pattern(self, any_of: Callable[[str], str], accents: str) -> str:
        forms, folded = _forms(), fold(self.text)

        def one(letter: str) -> str:
            if letter not in forms:
                cases = {letter, letter.upper(), letter.title()}
                return any_of("".join(sorted(case for case in cases if len(case) == 1)))
            return any_of(forms[letter]) + accents

        parts, at = [], 0
        while at < len(folded):
            pair = folded[at : at + 2]
            # Such as "ss", which may be written "ß".
            joined = len(pair) == 2 and pair in forms
            parts.append(
                f"(?:{one(pair[0])}{one(pair[1])}|{one(pair)})" if joined else one(pair[0])
            )
            at += 1 + joined
        written = "".join(parts) or any_of(self.text)
        return "|".join([written, *map(_BETWEEN_DIGITS.join, self.digits)])


def terms(text: str) -> list[Term]:
    found = _TERM.finditer(" ".join(text.split()))
    return [Term(m[0], _digits(m[0]) if m["number"] else ()) for m in found][:_MOST_TERMS]


def _digits(number: str) -> tuple[str, ...]:
    readings = [read_phone(number)]
    if number[0] != "0" and sum(map(str.isdigit, number)) > _NATIONAL_DIGITS:
        readings.append(read_phone(f"+{number.lstrip('+(')}"))
    nationals = {phone.national[-_NATIONAL_DIGITS:] for phone in readings if phone}
    return tuple(sorted(digits for digits in nationals if len(digits) >= _FEWEST_DIGITS))


@cache
def _forms() -> dict[str, str]:
    """Map each plain letter, or pair of letters, to all the characters that stand for it."""
    forms: dict[str, str] = defaultdict(str, {"'": _APOSTROPHES})
    for character in filter(str.isalpha, map(chr, _LATIN)):
        plain = anyascii(character).lower()
        forms[plain if plain.isalpha() and len(plain) < 3 else character.lower()] += character
    for character in filter(str.isalpha, map(chr, _GREEK_AND_CYRILLIC)):
        forms[unicodedata.normalize("NFD", character)[0].casefold()[0]] += character
    return dict(forms)


@cache
def _plain_letters() -> dict[int, str]:
    return {ord(form): plain for plain, forms in _forms().items() for form in forms}


def fold(text: str) -> str:
    """Return the text in lower case and without accents."""
    plain = unicodedata.normalize("NFC", text).translate(_plain_letters())
    return re.sub(_ACCENT, "", plain).lower()


def one_line(text: str) -> str:
    """Like `fold()`, for stored text. It has tabs for line breaks, and none at its ends."""
    if not text.isascii():
        # Twice, because a letter such as "ə" has a plain form only as a capital.
        text = fold(fold(text).upper())
    return "\t".join(filter(None, text.lower().split("\n")))


def searchable(text: str) -> str:
    """Return `one_line()` of the text, followed by its long numbers without their punctuation."""
    line = one_line(text)
    numbers = [re.sub("[^0-9]", "", n) for n in _NUMBER.findall(line) if not n.isdigit()]
    return "\t".join([line, *numbers])


def has_substrings(column: str, wanted: Iterable[Term]) -> Q:
    """Whether a column of `searchable()` text has each term."""
    return Q(*(has_any(column, term.substrings) for term in wanted))


def has_any(column: str, substrings: Iterable[str]) -> Q:
    """Whether the column has one of these. PostgreSQL finds them sooner so than with LIKE."""
    each: Iterable[Any] = (GreaterThan(StrIndex(column, Value(text)), 0) for text in substrings)
    return Q(Q(pk__in=[]), *each, _connector=Q.OR)


def has_line_with(column: str, wanted: Iterable[Term]) -> Q:
    """Whether one line has all the terms. It is slow, so test `has_substrings()` first."""
    each = ("|".join(map(re.escape, term.substrings)) for term in wanted)
    return Q(**{f"{column}__regex": "(?:^|\n)" + "".join(f"(?=[^\n]*(?:{e}))" for e in each)})


def has_any_line(column: str, lines: Collection[str]) -> Q:
    """Whether a column that starts and ends with a line break has one of these lines."""
    if len(lines) <= _FEW_LINES:
        return has_any(column, (f"\n{line}\n" for line in lines))
    if connection.vendor != "postgresql":
        return Q(**{f"{column}__regex": f"\n(?:{'|'.join(map(re.escape, lines))})\n"})
    # Its regular expressions are slow with many alternatives. A JSON object's keys are sorted.
    wanted = Cast(Value(json.dumps(dict.fromkeys(filter(None, lines)))), JSONField())
    own = Func(F(column), Value("\n"), function="string_to_array", output_field=TextField())
    return Q(Func(wanted, own, function="jsonb_exists_any", output_field=BooleanField()))


def _any_of(characters: str) -> str:
    return re.escape(characters) if len(characters) == 1 else f"[{characters}]"


def _any_of_escaped(characters: str) -> str:
    return f"(?:{'|'.join(re.escape(json.dumps(c)[1:-1]) for c in characters)})"


def has_terms(text: str, wanted: Iterable[Term]) -> bool:
    return all(re.search(term.pattern, text) for term in wanted)


def matches(field_names: Sequence[str], wanted: Iterable[Term]) -> Q:
    """Whether each term is in one of these columns."""
    if not field_names:
        return Q(pk__in=[])
    return Q(*(Regex(joined(field_names), term.pattern) for term in wanted))


def contains(field_name: str, text: str) -> Q:
    """Whether the column has this text as it stands, apart from case and accents."""
    return matches([field_name], [Term(text)])


def joined(field_names: Sequence[str]) -> Func:
    """Return the columns as one text, a line each. `Concat` would nest too deeply for SQLite."""
    # As `_as_text()`, but in a template: three expressions for each column are slow to build.
    collation = ' COLLATE "default"' if connection.vendor == "postgresql" else ""
    start, end = "COALESCE(CAST(", f" AS text){collation}, '')"
    options: dict[str, Any] = {
        "template": f"({start}%(expressions)s{end})",
        "arg_joiner": f"{end} || '\n' || {start}",
    }
    return Func(*map(F, field_names), output_field=TextField(), **options)


def lists_any(field_name: str, codes: Iterable[object]) -> Q:
    """Whether a column of comma-separated codes has any of these."""
    listed = Concat(Value(","), _as_text(field_name), Value(","), output_field=TextField())
    return Q(Q(pk__in=[]), *(IContains(listed, f",{code},") for code in codes), _connector=Q.OR)


def _as_text(field_name: str) -> Any:
    """PostgreSQL cannot search a nondeterministic collation, which Django's docs recommend."""
    text = Cast(field_name, TextField())
    return Collate(text, "default") if connection.vendor == "postgresql" else text
