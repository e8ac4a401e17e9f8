"""Reduce a value as people typed it to the form that is compared. "" means no usable value."""

import re
from collections.abc import Callable
from datetime import date
from zlib import crc32

from anyascii import anyascii
from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

# Longer values are cut, so that a pasted document costs no more to compare than an address.
MAX_LENGTH = 256


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _abbreviations(text: str) -> dict[str, str]:
    return dict(entry.split(":") for entry in text.split())


PLACEHOLDERS = vocabulary("""
    na none null nil nan unknown unk undefined unspecified missing blank empty tbd tba tbc xx xxx
    xxxx asdf test notprovided notavailable notapplicable notknown notgiven notset nodata noname
    anonymous redacted deleted withheld unbekannt inconnu desconocido
""")
_NO_COMPANY = vocabulary("""
    self selfemployed freelance freelancer retired student unemployed private personal individual
    home nocompany company
""")
_NO_MAILBOX = PLACEHOLDERS | vocabulary("""
    no noemail nomail noreply donotreply nobody email noone dummy fake placeholder invalid refused
    declined
""")
_ROLES = vocabulary("""
    info information sales office admin administration contact contactus hello hi support help
    helpdesk service customerservice billing accounts accounting accountspayable ap invoices
    finance payroll hr jobs careers marketing press media team mail enquiries inquiries enquiry
    reception frontdesk orders purchasing booking bookings reservations webmaster postmaster it
    legal general shop store secretary kontakt contacto contato ventas vendas buero bureau accueil
""")
_FREE_MAIL = vocabulary("""
    gmail yahoo ymail hotmail outlook live msn icloud me mac aol proton protonmail gmx web mail
    email yandex zoho fastmail qq 163 126 naver orange free wanadoo libero t-online comcast att
    verizon sbcglobal btinternet rediffmail uol bol example
""")
_LEGAL_FORMS = vocabulary("""
    inc incorporated llc llp lp lllp pllc pc corp corporation co company ltd limited plc gmbh mbh
    ag kg ug ohg ev sa sas sarl srl spa sl slu bv nv ab as asa aps oy oyj pty pvt pte ltda kk cv
    de and
""")
_COMPANY_WORDS = _abbreviations("""
    international:intl technologies:tech technology:tech services:svc service:svc svcs:svc
    manufacturing:mfg associates:assoc association:assoc brothers:bros university:univ
    management:mgmt group:grp national:natl saint:st department:dept
""")
_ADDRESS_WORDS = _abbreviations("""
    street:st str:st strasse:st avenue:ave av:ave avenida:ave road:rd drive:dr lane:ln court:ct
    boulevard:blvd place:pl square:sq terrace:ter circle:cir crescent:cres highway:hwy way:wy
    parkway:pkwy trail:trl close:cl north:n south:s east:e west:w northeast:ne northwest:nw
    southeast:se southwest:sw saint:st mount:mt fort:ft first:1st second:2nd third:3rd fourth:4th
    fifth:5th
""")
_UNIT_WORDS = vocabulary("apartment apt suite ste unit flat floor fl room rm number no")
_NO_BIRTHDATE = vocabulary("18991230 18991231 19000101 19010101 19700101 17530101")
_COUNTRY_CODES = frozenset(map(str, COUNTRY_CODE_TO_REGION_CODE))

_SILENT = re.compile(r"['`.]")
_WORD = re.compile(r"[a-z0-9]+")
_NOT_DIGIT = re.compile(r"[^0-9]")
_EXTENSION = re.compile(r"(?<=[0-9])[\s,;(]*(?:x|ext|#|;).*|\.0$", re.IGNORECASE)
_BRACKETED = re.compile(r"<([^<>]*@[^<>]*)>")
_BETWEEN_ADDRESSES = re.compile(r"[\s,;/|]")
_SPACING = re.compile(r"\s|(?<=\w)-")
_ISO_DATE = re.compile(r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?!\d)")
_HOST = re.compile(r"(?:[a-z]+://)?(?:www\.)?([^?#\s]*)")


def as_text(value: object) -> str:
    text = "" if value is None else str(value).strip()
    if len(text) <= MAX_LENGTH:
        return text
    # The checksum keeps apart values that differ only in the part that is cut.
    return f"{text[:MAX_LENGTH]}{crc32(text.casefold().encode(errors='replace'))}"


def words(text: str) -> list[str]:
    """Lower-case ASCII words, whatever the script, accents and punctuation."""
    plain = text if text.isascii() else anyascii(text)
    return _WORD.findall(_SILENT.sub("", plain.lower()))


def _usable(joined: str) -> str:
    return "" if joined in PLACEHOLDERS else joined


def text(value: str) -> str:
    return _usable("".join(words(value)))


def exact(value: str) -> str:
    return " ".join(value.casefold().split())


def identifier(value: str) -> str:
    code = text(value)
    filler = len(set(code)) == 1 and (len(code) > 4 or code[0] == "0")
    return "" if filler else code


def undescribed(value: str) -> str:
    """For an exact rule on a field of no stated kind: only case, spaces and hyphens are let go."""
    if value.isascii() and not identifier(value):
        return ""
    return value.casefold() if "@" in value else _SPACING.sub("", value.casefold())


def postal_code(value: str) -> str:
    """Spreadsheets drop leading zeros, and the last four digits of a ZIP+4 come and go."""
    code = text(value)
    if code.isdigit() and len(code) == 9:
        code = code[:5]
    return code.lstrip("0")


def email(value: str) -> str:
    if "<" in value and (found := _BRACKETED.search(value)):
        value = found[1]
    elif value.count("@") > 1:
        value = next(part for part in _BETWEEN_ADDRESSES.split(value) if "@" in part)
    address = value.lower().removeprefix("mailto:").replace(" ", "").strip(".,;'\"")
    mailbox, at, domain = address.rpartition("@")
    if not at:
        # A slip that lost the @ still resembles the real address; a remark does not.
        return address if "." in address and len(address) > 8 and " " not in value else ""
    mailbox = mailbox.partition("+")[0]
    if domain == "googlemail.com":
        domain = "gmail.com"
    if not mailbox or not domain or _bare(mailbox) in _NO_MAILBOX:
        return ""
    return f"{mailbox}@{domain}"


def email_domain(value: str) -> str:
    """The domain of an address, where it tells who the employer is."""
    domain = email(value).partition("@")[2]
    return "" if domain.partition(".")[0] in _FREE_MAIL else domain


def is_role_inbox(address: str) -> bool:
    return _bare(address.partition("@")[0]) in _ROLES


def _bare(mailbox: str) -> str:
    return mailbox.replace(".", "").replace("-", "").replace("_", "")


def phone(value: str) -> str:
    """The national number: no country code, trunk prefix or extension. It needs no region."""
    number = _EXTENSION.sub("", value if value.isascii() else anyascii(value))
    digits = _NOT_DIGIT.sub("", number)
    if "+" in number[:2] or digits.startswith("00"):
        digits = digits.lstrip("0")
        size = next((n for n in (1, 2, 3) if digits[:n] in _COUNTRY_CODES), 0)
        digits = digits[size:]
    elif len(digits) == 11:
        digits = digits.removeprefix("1")
    digits = digits.lstrip("0")
    filler = len(digits) < 6 or len(set(digits[-7:])) == 1 or digits in "1234567890"
    return "" if filler else digits


def company(value: str) -> str:
    parts = words(value.replace("&", " and "))
    if "".join(parts) in _NO_COMPANY:
        return ""
    while len(parts) > 1 and parts[-1] in _LEGAL_FORMS:
        parts.pop()
    kept = [_COMPANY_WORDS.get(part, part) for part in parts if part not in ("the", "and")]
    return _usable("".join(kept))


def street(value: str) -> str:
    parts = words(value.lower().replace("ß", "ss").replace("strasse", "str"))
    kept = [_ADDRESS_WORDS.get(part, part) for part in parts if part not in _UNIT_WORDS]
    return _usable("".join(kept))


def website(value: str) -> str:
    found = _HOST.match(value.lower())
    return found[1].rstrip("/") if found and "." in found[1] else ""


def birthdate(value: str) -> str:
    """YYYYMMDD. Text in another order keeps its digits, and so matches only text like it."""
    found = _ISO_DATE.match(value)
    if not found:
        return _NOT_DIGIT.sub("", value).lstrip("0")
    try:
        year = date(*map(int, found.groups())).year
    except ValueError:
        return ""
    digits = "".join(found.groups())
    return "" if digits in _NO_BIRTHDATE or not 1000 < year < 9000 else digits


BY_KIND: dict[str, Callable[[str], str]] = {
    "birthdate": birthdate,
    "email": email,
    "email_domain": email_domain,
    "phone": phone,
    "mobile": phone,
    "company": company,
    "job_title": text,
    "website": website,
    "street": street,
    "unit": street,
    "city": street,
    "region": text,
    "postal_code": postal_code,
    "identifier": identifier,
    "text": text,
    "value": exact,
}
