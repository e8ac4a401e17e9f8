"""Check email addresses and compare phone numbers, by syntax alone."""

import re

from merge_rules.phones import Phone, read_phone, same_phone

_TOP_LEVEL_DOMAIN = re.compile(r"(?<=\.)[a-z]{2,63}$", re.IGNORECASE)
#: The most digits that an exit code and a trunk prefix add to a number.
_MOST_PREFIX_DIGITS = 5


def is_valid_email(text: str) -> bool:
    from email_validator import EmailNotValidError, validate_email

    # The library also refuses reserved endings such as .local, which is not a matter of syntax.
    address = _TOP_LEVEL_DOMAIN.sub("org", text.strip())
    try:
        validate_email(address, check_deliverability=False)
    except EmailNotValidError:
        return False
    return True


class PhoneKey:
    """Equal to the same number written another way.

    A national number does not say which country it is in, so there is no canonical form to
    compare. The last digits tell most numbers apart, and only the rest are compared in pairs.
    """

    __slots__ = ("phone",)

    def __init__(self, phone: Phone) -> None:
        self.phone = phone

    def __hash__(self) -> int:
        return int(self.phone.national[-4:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PhoneKey) and same_phone(self.phone, other.phone)


def phone_key(text: str) -> PhoneKey | None:
    """The key of a phone number. None for other text, and for text that holds a second number."""
    phone = read_phone(text)
    if phone is None or len(phone.national) < 4:
        return None
    unread = sum(map(str.isdigit, text)) - len("".join(phone))
    return PhoneKey(phone) if unread <= _MOST_PREFIX_DIGITS else None
