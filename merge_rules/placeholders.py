"""Values that people type when they have none, such as "N/A" or 555-555-5555.

Matching takes a placeholder for no evidence, and merging never lets one beat a real value. What
counts depends on the field: "NA" is no job title but it is Namibia, and Null is a surname.
"""

import re
import string
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any

Test = Callable[[Any], bool]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Compared in small letters, without spaces or punctuation. These are nobody's name or code.
_ALWAYS = _words("""
    n/a n/k k/a n/d unknown unkown undefined unspecified notprovided notavailable notapplicable
    notknown notgiven notset notspecified notstated notsupplied notlisted notrecorded notdisclosed
    undisclosed noneprovided nonegiven nodata noinfo novalue noname nofirstname nolastname
    unavailable tbd tbc tobeconfirmed tobedetermined xxx xxxx xxxxx xxxxxx asdf asdfgh qwerty
    redacted withheld placeholder value! ref! unbekannt keineangabe inconnu inconnue nonrenseigné
    nonrenseigne desconocido desconocida sindatos desconhecido sconosciuto onbekend неизвестно
    不明 未知
""")
# These can be a name (Null, Blank, Nan, Nil) or a code, so they count only in other fields.
_WORDS = _words("none null nil nan unk missing blank empty tba xx")
_NOT_A_DETAIL = _ALWAYS | _WORDS | _words("na nk no x 0 test deleted anonymous private same")
_NAMES = _ALWAYS | _words("none xx fnu lnu nmn nmi unk anonymous deleted firstname lastname")
_CODES = _ALWAYS | _words("none null xx zz")

_NO_STREET = _words("""
    address noaddress nostreet addressunknown unknownaddress addressnotknown addresswithheld nfa
    nofixedaddress nofixedabode sameasabove seeabove badaddress
""")

_BY_KIND = {
    "": _ALWAYS | _WORDS,
    "choice": _ALWAYS,
    "country": _CODES,
    "region": _CODES,
    "first_name": _NAMES | _words("test"),
    **dict.fromkeys(["middle_name", "last_name", "full_name", "suffix"], _NAMES),
    **dict.fromkeys(["text", "value"], _ALWAYS | _WORDS),
    "unit": _ALWAYS | _WORDS | _words("na"),
    "company": _NOT_A_DETAIL - _words("x") | _words("nocompany company companyname"),
    "gender": _CODES,
    "street": _NOT_A_DETAIL | _NO_STREET,
    "city": _NOT_A_DETAIL - _words("nan same") | _words("city nocity"),
}

_NO_MAILBOX = _ALWAYS | _words("""
    none noemail noemailaddress nomail noreply donotreply nobody noone dummy fake invalid refused
    declined missing deleted anonymous
""")
_NO_DOMAIN = _words("noemail nomail none unknown nodomain noemailaddress placeholder")
# As a mailbox, these may be someone's name or initials, unless the domain is one of them too.
_NO_ADDRESS = _NOT_A_DETAIL | _words("email a abc noemail none")

# The zero of a spreadsheet, a database or a form.
_NO_DATE = {
    *(date.min, date(1753, 1, 1), date(1800, 1, 1), date(1899, 12, 30), date(1899, 12, 31)),
    date(1900, 1, 1),
}
_NO_BIRTHDATE = _NO_DATE | {date(1901, 1, 1), date(1970, 1, 1), date(9999, 12, 31)}

_LONGEST = 40
_PUNCTUATION = string.whitespace + "\"'#(),-.:;<=>?[]_{}~"
_SILENT, _SILENT_BYTES = str.maketrans("", "", _PUNCTUATION + "–—"), _PUNCTUATION.encode()
_LOWER = bytes(range(256)).lower()
_ALL_BUT_DIGITS = bytes(range(128)).translate(None, string.digits.encode())
_NOT_DIGITS = re.compile(r"\D+")
_ISO_DATE = re.compile(r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?!\d)")


def is_placeholder(value: Any, kind: str = "") -> bool:
    """Whether the value stands for "no value" in a field of this kind.

    The kind is a match kind, "country", "choice", "date", or "" for any other text.
    """
    return placeholder_test(kind)(value)


@cache
def placeholder_test(kind: str) -> Test:
    """`is_placeholder` for one kind of field, for a caller that has many values."""
    if kind in ("date", "birthdate"):
        return _date_test(_NO_BIRTHDATE if kind == "birthdate" else _NO_DATE)
    words = _BY_KIND.get(kind, _NOT_A_DETAIL) | {""}
    ascii_words = {word.encode() for word in words | _WORDS}
    is_filler = _FILLERS.get(kind)

    def test(value: Any) -> bool:
        if not isinstance(value, str):
            return False
        # A bulk merge tests every value, and most are ruled out at once as bytes.
        if len(value) <= _LONGEST and (
            not value.isascii() or value.encode().translate(_LOWER, _SILENT_BYTES) in ascii_words
        ):
            bare = _bare(value)
            # "(blank)" and "<null>" are nobody's name.
            if bare in words or (bare in _WORDS and value[0] in "([<"):
                return True
        return is_filler is not None and is_filler(value)

    return test


def _bare(text: str) -> str:
    if text.isalnum():
        return text.lower()
    if text.isascii():  # Bytes are much quicker to strip.
        return text.encode().translate(_LOWER, _SILENT_BYTES).decode()
    return text.lower().translate(_SILENT)


def _is_filler_email(text: str) -> bool:
    mailbox, at, domain = text.lower().rpartition("@")
    if not at:
        return _bare(text) in _NO_MAILBOX
    return is_filler_address(mailbox.partition("+")[0], domain)


def is_filler_address(mailbox: str, domain: str) -> bool:
    """`is_placeholder` for the two parts of an email address, in lower case and without a +tag."""
    mailbox, domain = _bare(mailbox.replace(".", "")), domain.partition(".")[0]
    return (
        mailbox.rstrip(string.digits) in _NO_MAILBOX
        or domain in _NO_DOMAIN
        or (mailbox in _NO_ADDRESS and domain in _NO_ADDRESS)
    )


def _is_filler_phone(text: str) -> bool:
    """No digits, one digit over and over, or the keypad in order."""
    if text.isascii():
        return are_filler_digits(text.encode().translate(None, _ALL_BUT_DIGITS).decode())
    return are_filler_digits(_NOT_DIGITS.sub("", text))


def are_filler_digits(digits: str) -> bool:
    """`is_placeholder` for the digits of a phone number."""
    if len(digits) < 7:
        return not digits.strip("0")
    in_order = digits.removeprefix("1") in "01234567890" or digits in "09876543210"
    return in_order or digits[-7:] == digits[-1] * 7


def _is_filler_code(text: str) -> bool:
    """All zeros, nines or Xs."""
    code = _bare(text)
    return not code.strip("0") or (len(code) > 4 and not (code.strip("9") and code.strip("x")))


def _is_filler_identifier(text: str) -> bool:
    code = _bare(text)
    return _is_filler_code(text) or (len(code) > 6 and len(set(code)) == 1)


_FILLERS: dict[str, Callable[[str], bool]] = {
    "email": _is_filler_email,
    "phone": _is_filler_phone,
    "mobile": _is_filler_phone,
    "postal_code": _is_filler_code,
    "identifier": _is_filler_identifier,
}


def _date_test(dates: set[date]) -> Test:
    days = {(day.year, day.month, day.day) for day in dates}

    def test(value: Any) -> bool:
        if isinstance(value, date):
            return (value.year, value.month, value.day) in days
        if not isinstance(value, str):
            return False
        found = _ISO_DATE.match(value.strip())
        return tuple(map(int, found.groups())) in days if found else _bare(value) in _NOT_A_DETAIL

    return test
