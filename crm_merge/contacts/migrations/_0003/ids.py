"""How a CRM's ids are read and stored."""

import re
from hashlib import sha256

NO_VALUE = frozenset(
    {"null", "none", "n/a", "#n/a", "na", "nan", "-", "--", "\\n", "(no value)"}
    | {"0/0/00", "0.0.00", "0-0-00", "00-0-0", "00/0/0", "00.0.0", "00.00.0000"}
    | {"00/00/0000", "0000-00-00", "0000-00-00 00:00:00"}
)
_NO_LINK = re.compile("|".join([*map(re.escape, NO_VALUE), "-1|#[a-z/0]+[!?]|0{15}(AAA)?"]), re.I)
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+", re.IGNORECASE)
_SALESFORCE = re.compile(r"[0-9A-Za-z]{15}(?:[0-9A-Za-z]{3})?")
_CASE_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ012345"
_ZOHO = re.compile(r"(?:zcrm_)?([0-9]{16,19})")
_GUID = re.compile(r"\{?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\}?", re.IGNORECASE)


def canonical(key: str) -> str:
    """The spelling that is the same for all the ways in which one CRM writes this id."""
    if zoho := _ZOHO.fullmatch(key):
        return zoho[1]
    if guid := _GUID.fullmatch(key):
        return guid[1].lower()
    return _short_salesforce_id(key) or key


def read_link(text: str) -> str | None:
    """Return the id that a cell points at, unless it is empty or a spreadsheet has rounded it."""
    if _ROUNDED.fullmatch(text) or _NO_LINK.fullmatch(text):
        return None
    return text[:-2] if re.fullmatch(r"[0-9]{1,15}\.0", text) else text


def salesforce_object(key: str) -> str:
    """The three characters that say what kind of record a Salesforce id names, if it is one."""
    return key[:3].upper() if _SALESFORCE.fullmatch(key) and key.startswith("00") else ""


def erased_key(key: str) -> str:
    """A key by which a row is still recognised after its id, such as an email, was erased."""
    return f"#{sha256(canonical(key).casefold().encode()).hexdigest()[:32]}-0"


def _short_salesforce_id(key: str) -> str:
    """The 15 case-sensitive characters. In an id of 18, the last three encode their case."""
    if not salesforce_object(key):
        return ""
    short, suffix = key[:15], key[15:].upper()
    if suffix and key in (key.upper(), key.lower()):
        bits = [_CASE_LETTERS.find(letter) >> at & 1 for letter in suffix for at in range(5)]
        short = "".join(c.upper() if bit else c.lower() for c, bit in zip(short, bits, strict=True))
    return short if not suffix or suffix == _case_suffix(short) else ""


def _case_suffix(short: str) -> str:
    return "".join(
        _CASE_LETTERS[sum(c.isupper() << at for at, c in enumerate(short[start : start + 5]))]
        for start in (0, 5, 10)
    )
