"""Read phone numbers. Import, matching and merging all use this one reader.

A number without a country code does not say where it is, so no default country is assumed. Reading
is done with patterns, which is quick enough for millions of numbers; `phonenumbers` is asked only
what depends on a country's numbering plan.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from anyascii import anyascii

from merge_rules.numbering_plans import quick_e164
from merge_rules.word_lists import country_code

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

LineType = Literal["mobile", "fixed", "toll_free", ""]

#: A number as North Americans write it. The groups are its ten national digits.
USUAL = re.compile(r"(?:\+?1[ .-]?)?\(?([2-9]\d\d)\)?[ .-]?(\d{3})[ .-]?(\d{4})", re.ASCII)
_ROUNDED = re.compile(r"\d(?:[.,](\d+))?e\+?(\d{1,2})", re.IGNORECASE)
_EXTENSION = re.compile(
    r"(?<=[\d)])[\s,;(/-]*"
    r"(?:x|ext[a-z]*|ex|#|dw|durchwahl|app|poste|int|interno|ramal|anexo|dob|wew|tst|;|,)"
    r"[\s.:=]*(\d{1,6})(?!\d|[ .-]\d)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\+?[\s(]*\d[\d\s().\-/]*")
_WHOLE_NUMBER = re.compile(r"\(?\+?[\s(]*\d[\d\s().\-/]*")
#: A link's scheme or a label, or the apostrophe that makes a spreadsheet keep the plus.
_PHONE_LABEL = re.compile(r"^(?:'|(?:tel|phone)[.:]*\s*)", re.IGNORECASE)
_LONGEST = 64
_DATE = re.compile(r"(?:19|20)\d\d([-./])[01]\d\1[0-3]\d|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d")
_LETTERED = re.compile(r"(?:\+?1[ .-]?)?\(?[2-9]\d\d\)?[ .-](?=[\d-]*[A-Z])(?:[A-Z\d]-?){7,}")
_KEYPAD = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "22233344455566677778889999")
_NOT_DIGITS = re.compile(r"\D+")
_SECOND_NUMBER = re.compile(r"((?:\D*\d){9,}?)\s*/(?:\D*\d){7}.*")
_NORTH_AMERICAN_TOLL_FREE = re.compile(r"8(00|33|44|55|66|77|88)[2-9]\d{6}")
#: Digits that mobile numbers gained or lost, by country: what to find, and its usual form.
_RENUMBERED = {
    "52": (re.compile(r"(?:1|44|45)(\d{10})"), r"\1"),
    "54": (re.compile(r"9(\d{10})|(?=\d{12}$)(\d{2,4}?)15(\d{6,8})"), r"\1\2\3"),
    "55": (re.compile(r"([1-9]{2})([6-9]\d{7})"), r"\g<1>9\2"),
}


class Phone(NamedTuple):
    """A phone number in its parts."""

    #: The country's calling code, such as "44", or "" if the number does not give one.
    country_code: str
    #: The digits after that code, without leading zeros.
    national: str
    extension: str = ""
    #: The leading zeros that were typed before the national digits.
    trunk: str = ""


def read_phone(text: str) -> Phone | None:
    """The first number in the text. None if there is none, or if a spreadsheet has rounded it."""
    text = (text if text.isascii() else anyascii(text)).strip()
    if usual := USUAL.fullmatch(text):
        return Phone("1" if text[0] == "+" else "", "".join(usual.groups()))
    if rounded := _ROUNDED.fullmatch(text):
        if len(rounded[1] or "") < int(rounded[2]):
            return None
        text = text[0] + (rounded[1] or "")[: int(rounded[2])]
    if lettered := _LETTERED.fullmatch(text):
        text = lettered[0].translate(_KEYPAD)
    extension = _EXTENSION.search(text) if text.strip("0123456789+ ().-") else None
    number = _NUMBER.search(text[: extension.start()] if extension else text.removesuffix(".0"))
    if not number:
        return None
    two = _SECOND_NUMBER.fullmatch(number[0]) if "/" in number[0] else None
    digits = _NOT_DIGITS.sub("", two[1] if two else number[0])
    code, national = _split_country(digits, plus=number[0][0] == "+")
    trunk = national[: len(national) - len(national.lstrip("0"))]
    national = _renumbered(code, national.lstrip("0"))
    return Phone(code, national, extension[1] if extension else "", trunk) if national else None


def to_e164(text: str, country: str = "") -> str:
    """The number as `+442079460123`, then any extension as ` x12`. `country` is an ISO code.

    Returns "" unless the text is one whole number and nothing else, so that no note or second
    number is lost. Without a country code, it must exist in that country, or be written as
    numbers are there.
    """
    if len(text) > _LONGEST or _DATE.fullmatch(text.strip()):
        return ""
    return quick_e164(text, country) or _parsed_e164(text, country)


def _parsed_e164(text: str, country: str) -> str:
    import phonenumbers

    text = (text if text.isascii() else anyascii(text)).strip()
    if text.removesuffix(".0").isdigit():  # As a spreadsheet writes a number.
        text = text.removesuffix(".0")
    extension = _EXTENSION.search(text)
    if extension and text[extension.end() :].strip(") "):
        return ""
    text = _PHONE_LABEL.sub("", text[: extension.start()] if extension else text)
    if _LETTERED.fullmatch(text):
        text = text.translate(_KEYPAD)
    if not _WHOLE_NUMBER.fullmatch(text) or ("/" in text and _SECOND_NUMBER.fullmatch(text)):
        return ""
    # 00 leads abroad from most countries, wherever the record itself is.
    for written in (text, f"+{text[2:]}") if text.startswith("00") else (text,):
        try:
            number = phonenumbers.parse(written, country or None)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number) or _is_plausible(number, text):
            digits = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
            return f"{digits} x{extension[1]}" if extension else digits
    return ""


def _is_plausible(number: "PhoneNumber", text: str) -> bool:
    """Whether an unassigned number names its country, or is grouped as numbers are there."""
    import phonenumbers

    usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    groups = _NOT_DIGITS.sub(" ", text).split()
    is_usual = len(groups) > 1 and groups == _NOT_DIGITS.sub(" ", usual).split()
    return ("+" in text or is_usual) and _has_whole_length(number)


def _has_whole_length(number: "PhoneNumber") -> bool:
    import phonenumbers

    length = phonenumbers.is_possible_number_with_reason(number)
    return length == phonenumbers.ValidationResult.IS_POSSIBLE


def same_phone(one: Phone, two: Phone) -> bool:
    """Whether these are one number with one extension, however each was written."""
    if one.extension != two.extension:
        return False
    if one.country_code and two.country_code:
        return one[:2] == two[:2]
    if one.national == two.national:
        return True
    if two.country_code:
        one, two = two, one
    if one.country_code:
        return _dialled_in(one.country_code, two) == one.national
    return one_has_prefix(one.national, two.national)


def one_has_prefix(one: str, two: str) -> bool:
    """Whether two national numbers differ only by a country code, Russia's 8 or Hungary's 06."""
    short, long = sorted((one, two), key=len)
    if len(short) == len(long):
        return len(one) == 11 and {one[0], two[0]} == {"7", "8"} and one[1:] == two[1:]
    if not long.endswith(short):
        return False
    prefix = long.removesuffix(short)
    if (prefix, len(short)) in (("8", 10), ("6", 8), ("6", 9)):
        return True
    # An area code looks like a country code, so the rest must be a whole number in that country.
    return len(short) > 8 and _is_valid(prefix, short)


def is_renumbered(one: str, two: str) -> bool:
    """Whether two national numbers could be the old and the new form of one mobile number."""
    return any(_renumbered(code, one) == _renumbered(code, two) for code in _RENUMBERED)


def is_valid_phone(text: str) -> bool:
    """Whether the number has a possible length: for its country if it names one, else for any."""
    phone = read_phone(text)
    if phone is None or len(set(phone.national)) == 1:
        return False
    if "+" not in text:
        return 7 <= len(phone.trunk + phone.national) <= 15
    if not phone.country_code or len(phone.national) > 15:
        return False
    return any(map(_has_whole_length, _readings(phone.country_code, phone.national)))


def line_type(number: str | Phone, country: str = "") -> LineType:
    """Whether a number is "mobile", "fixed" or "toll_free"; "" where that cannot be known.

    `country` is the record's country, as a name or a code, for a number without a country code.
    "toll_free" includes other business numbers, such as shared-cost ones. A number with an
    extension is a switchboard, and so "fixed". North America has no mobile prefixes.
    """
    import phonenumbers

    phone = read_phone(number) if isinstance(number, str) else number
    if phone is None:
        return ""
    code, national = phone.country_code, phone.national
    if not code and country:
        code = str(phonenumbers.country_code_for_region(country_code(country) or "ZZ") or "")
        national = _dialled_in(code, phone) if code not in ("", "1") else national
    if code in ("", "1"):
        # 0800 is free nearly everywhere that numbers start with 0.
        free = national.startswith("800") if phone.trunk else False
        free |= not phone.trunk and bool(_NORTH_AMERICAN_TOLL_FREE.fullmatch(national))
        found: LineType = "toll_free" if free else ""
    else:
        found = _type_in_plan(code, national, bool(phone.trunk))
    return "fixed" if phone.extension and found != "toll_free" else found


def _split_country(digits: str, plus: bool) -> tuple[str, str]:
    if plus:
        return _at_country_code(digits.lstrip("0")) or ("", digits)
    # 011 leads abroad from North America, but it is also Turin, Delhi, Leeds and São Paulo.
    for exit_code, least in (("0011", 13), ("011", 13), ("810", 14), ("00", 9)):
        if digits.startswith(exit_code) and len(digits) >= least:
            found = _at_country_code(digits[len(exit_code) :])
            if found and (exit_code == "00" or _is_valid(found[0], found[1].lstrip("0"))):
                return found
    return "", digits


def _at_country_code(digits: str) -> tuple[str, str] | None:
    if digits.startswith("1"):  # A table of such numbers need not load `phonenumbers`.
        return "1", digits[1:]
    for size in (1, 2, 3):
        if digits[:size] in _country_codes():
            return digits[:size], digits[size:]
    return None


@cache
def _country_codes() -> frozenset[str]:
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    return frozenset(map(str, COUNTRY_CODE_TO_REGION_CODE))


def _renumbered(code: str, national: str) -> str:
    if code in _RENUMBERED and (found := _RENUMBERED[code][0].fullmatch(national)):
        return found.expand(_RENUMBERED[code][1])
    return national


def _dialled_in(code: str, phone: Phone) -> str:
    """The national digits of a number without a country code, if it is in this country."""
    import phonenumbers

    region = phonenumbers.region_code_for_country_code(int(code))
    try:
        number = phonenumbers.parse(phone.trunk + phone.national, region)
    except phonenumbers.NumberParseException:
        return ""
    return (
        _renumbered(code, str(number.national_number)) if number.country_code == int(code) else ""
    )


def _readings(code: str, national: str) -> list["PhoneNumber"]:
    """The number without and with a leading zero, which is part of the number in Italy."""
    from phonenumbers import PhoneNumber

    return [
        PhoneNumber(int(code), int(national), italian_leading_zero=zero) for zero in (None, True)
    ]


def _is_valid(code: str, national: str) -> bool:
    from phonenumbers import is_valid_number

    if code not in _country_codes() or not 0 < len(national) <= 15:
        return False
    return any(map(is_valid_number, _readings(code, national)))


@lru_cache(maxsize=2**12)
def _type_in_plan(code: str, national: str, zero: bool) -> LineType:
    from phonenumbers import PhoneNumberType, number_type

    names: dict[int, LineType] = {
        PhoneNumberType.MOBILE: "mobile",
        PhoneNumberType.FIXED_LINE: "fixed",
        PhoneNumberType.TOLL_FREE: "toll_free",
        PhoneNumberType.SHARED_COST: "toll_free",
        PhoneNumberType.PREMIUM_RATE: "toll_free",
        PhoneNumberType.UAN: "toll_free",
    }
    # Argentina's mobiles are read without the 9 that marks them.
    if code == "54" or not 0 < len(national) <= 15:
        return ""
    types = map(number_type, _readings(code, national)[:: -1 if zero else 1])
    return names.get(next((t for t in types if t != PhoneNumberType.UNKNOWN), -1), "")
