"""Email addresses and phone numbers, by syntax alone. Their libraries load on first use."""

import re

_NOT_DIGITS = re.compile(r"\D+")
_PUNCTUATION = re.compile(r"[\s().\-]+")

# The parser needs a region for numbers without "+". Other regions' numbers still parse.
_REGION = "US"


def is_valid_email(text: str) -> bool:
    from email_validator import EmailNotValidError, validate_email

    try:
        validate_email(text.strip(), check_deliverability=False, test_environment=True)
    except EmailNotValidError:
        return False
    return True


def is_valid_phone(text: str) -> bool:
    """Whether the number has a possible length: for its country if it names one, else for any."""
    import phonenumbers

    try:
        number = phonenumbers.parse(text, _REGION)
    except phonenumbers.NumberParseException:
        return False
    digits = phonenumbers.national_significant_number(number)
    if len(set(digits)) == 1:
        return False
    if "+" in text:
        reason = phonenumbers.is_possible_number_with_reason(number)
        return reason == phonenumbers.ValidationResult.IS_POSSIBLE
    return 7 <= len(digits) <= 15


class PhoneKey:
    """Equal to the same number written another way.

    A national number does not say which country it is in, so there is no canonical form to
    compare. The last digits tell most numbers apart, and only the rest are parsed, in pairs.
    """

    __slots__ = ("ending", "text")

    def __init__(self, text: str, ending: int) -> None:
        self.text = text
        self.ending = ending

    def __hash__(self) -> int:
        return self.ending

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PhoneKey) or self.ending != other.ending:
            return False
        return _bare(self.text) == _bare(other.text) or _same_number(self.text, other.text)


def phone_key(text: str) -> PhoneKey | None:
    """The key of a phone number, or None for text with too few digits to be one."""
    digits = _NOT_DIGITS.sub("", text)
    return PhoneKey(text, int(digits[-4:])) if len(digits) >= 4 else None


def _bare(text: str) -> str:
    return _PUNCTUATION.sub("", text).casefold()


def _same_number(first: str, second: str) -> bool:
    from phonenumbers import MatchType, NumberParseException, is_number_match, parse

    try:
        if parse(first, _REGION) == parse(second, _REGION):
            return True
    except NumberParseException:
        return False
    return is_number_match(first, second) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)
