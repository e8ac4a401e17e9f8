"""Reduce a value as people typed it to the form that is compared. "" means no usable value."""

import re
from collections.abc import Callable, Hashable
from datetime import date
from zlib import crc32

from merge_rules.matching import company_names, domains, emails, streets
from merge_rules.phones import USUAL, read_phone
from merge_rules.placeholders import are_filler_digits, is_placeholder
from merge_rules.text import joined
from merge_rules.word_lists import country_code

#: Gives the form to compare, or that and a detail which is not scored, such as an extension.
Reader = Callable[[str], str | tuple[str, Hashable]]

# Longer values are cut, so that a pasted document costs no more to compare than an address.
MAX_LENGTH = 256

_NOT_DIGIT = re.compile(r"[^0-9]")
_SPACING = re.compile(r"\s|(?<=\w)-")
_ISO_DATE = re.compile(r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?!\d)")
_ROUNDED_IN_FULL = re.compile(r"(?:\d{6}0{5,}|\d{8}0{4,})(?:\.0)?")
_ROUNDED = re.compile(r"\d([.,]\d{1,9})?[eE]\+\d\d")


def as_text(value: object) -> str:
    text = "" if value is None else str(value).strip()
    if len(text) <= MAX_LENGTH:
        return text
    # The checksum keeps apart values that differ only in the part that is cut.
    return f"{text[:MAX_LENGTH]}{crc32(text.casefold().encode(errors='replace'))}"


def exact(value: str) -> str:
    return " ".join(value.casefold().split())


def identifier(value: str) -> str:
    """A spreadsheet rounds long numbers to the likes of 1.23457E+11, which many then share."""
    in_full = len(value) > 11 and _ROUNDED_IN_FULL.fullmatch(value) and value.endswith("0" * 6)
    return "" if in_full or _ROUNDED.fullmatch(value) else joined(value)


def undescribed(value: str) -> str:
    """For an exact rule on a field of no stated kind: only case, spaces and hyphens are let go."""
    if is_placeholder(value, "identifier") or _ROUNDED.fullmatch(value):
        return ""
    return value.casefold() if "@" in value else _SPACING.sub("", value.casefold())


def postal_code(value: str) -> str:
    """Spreadsheets drop leading zeros, and the last four digits of a ZIP+4 come and go."""
    code = joined(value)
    if code.isdigit() and len(code) == 9:
        code = code[:5]
    return code.lstrip("0")


def phone(value: str) -> tuple[str, Hashable]:
    """The national digits, and as the detail the country code, extension and trunk prefix."""
    if (usual := USUAL.fullmatch(value)) and "0000" not in value:
        national = "".join(usual.groups())
        detail = ("1", "", "") if value[0] == "+" else None
        return ("", None) if are_filler_digits(national) else (national, detail)
    number = read_phone(value)
    if number is None or len(number.national) < 6 or are_filler_digits(number.national):
        return "", None
    # A spreadsheet that shows 4.47712E+11 saves 447712000000.
    if len(value) > 10 and _ROUNDED_IN_FULL.fullmatch(value):
        return "", None
    code, national, extension, trunk = number
    if len(national) == 11 and national[0] == "1" and code in ("", "86") and not trunk:
        # North America's country code, or the start of a Chinese mobile. The detail remembers it.
        national, trunk = national[1:], "1"
    return national, (code, extension, trunk) if code or extension or trunk else None


def country(value: str) -> str:
    return country_code(value).lower() or joined(value)


def birthdate(value: str) -> str:
    """YYYYMMDD. Text in another order keeps its digits, and so matches only text like it."""
    found = _ISO_DATE.match(value)
    if not found:
        return _NOT_DIGIT.sub("", value).lstrip("0")
    try:
        year = date(*map(int, found.groups())).year
    except ValueError:
        return ""
    return "".join(found.groups()) if 1000 < year < 9000 else ""


READERS: dict[str, Reader] = {
    "birthdate": birthdate,
    "email": emails.email,
    "phone": phone,
    "mobile": phone,
    "company": company_names.employer,
    "website": domains.web_page,
    "street": streets.street,
    "unit": streets.unit,
    "city": streets.place,
    "postal_code": postal_code,
    "country": country,
    "identifier": identifier,
    "value": exact,
}
#: These readers look for placeholders themselves, or take every value as it is.
UNCHECKED = ("email", "phone", "mobile", "value")
