"""Reading one cell as a typed value.

A reader takes the cell's text and its column's style (the order of day and month, or the decimal
mark). It raises ValueError with the end of a sentence that starts with the cell.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.utils import timezone

DATE_ORDERS = ("dmy", "mdy")
DECIMAL_MARKS = (".", ",")

# What programs write for "no value". In a text column these are text like any other.
NO_VALUE = frozenset(
    {"null", "none", "n/a", "#n/a", "na", "nan", "-", "--", "\\n", "(no value)"}
    | {"0/0/00", "0.0.00", "0-0-00", "00-0-0", "00/0/0", "00.0.0", "00.00.0000"}
    | {"00/00/0000", "0000-00-00", "0000-00-00 00:00:00"}
)
YES = {"true", "t", "yes", "y", "1", "1.0", "on", "x", "✓", "✔", "checked"}
YES |= {"ja", "wahr", "oui", "vrai", "si", "sí", "sim", "verdadero", "waar"}
NO = {"false", "f", "no", "n", "0", "0.0", "off", "unchecked"}
NO |= {"nein", "falsch", "non", "faux", "não", "falso", "nee", "onwaar"}

_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]{{0,40}}|[1-9][0-9]{{0,2}}(?:[{group}\s'][0-9]{{3}}){{1,12}})"
        rf"(?:[{mark}][0-9]{{1,40}})?(?<=[0-9])(?:[eE][+-]?[0-9]{{1,2}})?"
    )
    for mark, group in (".,", ",.")
}
_CURRENCY = re.compile(
    r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|(?<![A-Z])(?:USD|EUR|GBP|CAD|AUD|NZD|CHF|JPY|CNY|INR|SEK|NOK|DKK"
    r"|PLN|CZK|BRL|MXN|ZAR|SGD|HKD)(?![A-Z])"
)
_NEGATIVE = re.compile(r"^(?:\((.+)\)|(.+)-)$")
_MOMENT = re.compile(r"(?P<date>.{5,32}?)(?:(?:T|,?\s+(?:at )?)(?P<time>\d\d?:\d\d.{0,20}))?")
_NUMERIC_MOMENT = re.compile(r"(?P<date>[0-9/.-]{6,10})(?: (?P<time>\d\d?:\d\d.{0,20}))?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[0-9:.+Z-]{0,20})?")
_TWELVE_HOURS = re.compile(r"(0?[1-9]|1[0-2])(:[0-9:.]+)\s*([ap])\.? ?m\.?(.*)", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|\d{8}")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_NAMED_MONTHS = [
    f"{weekday}{day} {year}"
    for year in ("%Y", "%y")
    for weekday in ("", "%A ", "%a ")
    for day in ("%d %b", "%d %B", "%b %d", "%B %d")
]
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_UNIX_TIME = re.compile(r"1[0-9]{9}(?:[0-9]{3})?")
_SERIAL = re.compile(r"[0-9]{5}(?:[.,][0-9]+)?")
SHORT_YEAR = re.compile(r"(?:\d\d?[-/. ]+(?:\d\d?|[^\W\d]+)|[^\W\d]+ \d\d?)[-/., ]+\d\d(?![\d:])")
NO_YEAR = re.compile(
    r"--\d\d-?\d\d|\d\d?[-/.]\d\d?\.?|(?:0000|1604)-?\d\d-?\d\d|\d\d?[/.]\d\d?[/.]1604"
    r"|\d\d?(?:st|nd|rd|th)?[-. ]+[^\W\d]{3,9}\.?|[^\W\d]{3,9}\.?[- ]\d\d?(?:st|nd|rd|th)?"
)


def read_boolean(text: str, style: str) -> bool:
    if (word := text.lower()) in YES or word in NO:
        return word in YES
    raise ValueError("is neither yes nor no. Write true or false.")


def read_decimal(text: str, mark: str) -> Decimal:
    if len(text) < 10 and text.isascii() and text.isdigit():
        return Decimal(text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if text.endswith((")", "-")):  # As accountants write a negative number.
        text = _NEGATIVE.sub(r"-\1\2", text)
    if not _NUMBER[mark].fullmatch(text):
        raise ValueError(
            f"is not a number like 1234{mark}5. If only its decimal mark differs, "
            "set that with --decimal-mark."
        )
    return Decimal(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(mark, "."))


def currency_in(texts: Sequence[str]) -> str:
    """Return the one currency sign or code that these cells have, or "" if none or several."""
    found = {sign for text in texts for sign in _CURRENCY.findall(text[:100])}
    return found.pop() if len(found) == 1 else ""


def without_currency(text: str, currency: str) -> str:
    if not currency:
        return text
    return re.sub(rf"^([-(]?){re.escape(currency)}\s*|\s*{re.escape(currency)}$", r"\1", text)


def read_integer(text: str, mark: str) -> int:
    number = read_decimal(text, mark)
    if number != int(number):
        raise ValueError("is not a whole number.")
    return int(number)


def read_float(text: str, style: str) -> float:
    """Read a coordinate. It is below 1,000, so a comma or a point is its decimal mark."""
    try:
        return float(read_decimal(text.lstrip("'"), "," if "," in text else "."))
    except ValueError:
        raise ValueError("is not a number of degrees like -33.87.") from None


def read_date(text: str, order: str) -> date:
    moment = _read_moment(text, order)
    if moment.time() != time.min:
        raise ValueError("has a time of day, and this column holds dates.")
    return moment.date()


def read_datetime(text: str, order: str) -> datetime:
    """Read a date and time. One with no offset is in the current time zone."""
    moment = _read_moment(text, order)
    if not 1 < moment.year < 9999:
        raise ValueError("is outside the years 2 to 9998.")
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment)
    return moment.astimezone(UTC) if settings.USE_TZ else timezone.make_naive(moment)


def read_list(text: str, style: str) -> list[Any]:
    """Read a JSON array of texts, as exports write it, or else values separated by `|`."""
    with suppress(ValueError, RecursionError):
        values = json.loads(text) if text.startswith("[") else None
        if isinstance(values, list) and all(map(_is_storable_text, values)):
            return values
    return [part.strip() for part in text.split("|") if part.strip()]


def _is_storable_text(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _read_moment(text: str, order: str) -> datetime:
    if moment := _moment(text, order):
        return moment
    hint = "Write it like 2024-01-31."
    if _YEAR_LAST.match(text):
        hint = f"This column is read {'day' if order == 'dmy' else 'month'} first. {hint}"
    elif _SERIAL.fullmatch(text):
        hint = "If it is a spreadsheet's serial number, format the column as dates and save again."
    raise ValueError(f"is not a date. {hint}")


def _moment(text: str, order: str) -> datetime | None:
    if _ISO.fullmatch(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return None
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(text.ljust(13, "0")) / 1000, UTC)
    if match := _NUMERIC_MOMENT.fullmatch(text) or _MOMENT.fullmatch(text):
        with suppress(ValueError):
            return datetime.combine(_day(match["date"], order), _time(match["time"]))
    return None


@lru_cache(maxsize=50_000)
def _day(text: str, order: str) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, match.group(1, 3, 4))) if match[1] else date.fromisoformat(text)
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.group(1, 3, 4))
        month, number = (second, first) if order == "dmy" else (first, second)
        day = date(year + 2000 * (len(match[4]) == 2), month, number)
    elif _MONTH.search(text):
        words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|[-/.,]", " ", text.lower())
        day = _first_fit(" ".join(words.split()), _NAMED_MONTHS).date()
    else:
        raise ValueError(text)
    if SHORT_YEAR.search(text) and not re.search(r"\d{4}", text):
        day = day.replace(year=2000 + day.year % 100)
        return day.replace(year=day.year - 100) if day > date.today() else day
    return day


def _time(text: str | None) -> time:
    if not text:
        return time.min
    if clock := _TWELVE_HOURS.fullmatch(text):
        hour = int(clock[1]) % 12 + 12 * (clock[3] in "pP")
        text = f"{hour}{clock[2]}{clock[4]}"
    if not text.replace(":", "").isdigit():
        text = text.replace(" ", "").replace("UTC", "Z").replace("GMT", "Z")
        text = text.replace("Z+", "+").replace("Z-", "-")
    return time.fromisoformat(f"0{text}" if text[1] == ":" else text)


def _first_fit(text: str, formats: Sequence[str]) -> datetime:
    for pattern in formats:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    raise ValueError(text)


READERS: dict[str, Callable[[str, str], Any]] = {
    "text": lambda text, style: text,
    "boolean": read_boolean,
    "integer": read_integer,
    "decimal": read_decimal,
    "float": read_float,
    "date": read_date,
    "datetime": read_datetime,
    "list": read_list,
}
