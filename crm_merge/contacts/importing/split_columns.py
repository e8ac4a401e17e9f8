"""Values that a file spreads over several columns. The columns are kept too, as custom fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from crm_merge.contacts.importing.mapping import CrmColumnMap
from crm_merge.contacts.importing.vocabulary import ADDRESS_PARTS, BOOK_ADDRESSES
from crm_merge.contacts.tags import read_tags
from crm_merge.imports.columns import without_float
from crm_merge.imports.readers.cells import read_date
from crm_merge.imports.records import Record
from merge_rules.placeholders import is_placeholder

#: Google's separator between the values of one cell.
SEVERAL = ":::"

Step = Callable[[Record], None]
_TAGS = re.compile(r"(tags?|labels?|categories)\d*")


class SplitColumns:
    """Works out a record's fields from the columns that hold their parts."""

    def __init__(self, layout: CrmColumnMap) -> None:
        self._layout, self._columns = layout, layout.target.stored
        self._places = {c.name: c.index for c in layout.columns if c.fills and c.fills.field}
        self._parts = {part: at for part, at in layout.meaning.parts.items() if layout.is_spare(at)}
        #: The fields that it can fill, although they may have no column.
        self.names: set[str] = set()
        self._steps = [] if layout.is_own_export else list(self._find_steps())

    def complete(self, records: Sequence[Record]) -> None:
        for step in self._steps:
            for record in records:
                step(record)

    def _find_steps(self) -> Iterator[Step]:
        layout, parts, places = self._layout, self._parts.keys(), self._places
        if parts >= {"birth_year", "birth_month", "birth_day"} and "birthdate" in self._columns:
            self.names.add("birthdate")
            yield self._birthdate
        if "house_number" in parts and "street" in places:
            yield self._street
        if parts & {"last_name_prefix", "second_last_name"} and "last_name" in places:
            yield self._last_name
        if parts & {"dial_code", "area_code"} and (name := self._dialled_field()):
            yield partial(self._phone, name)
        words = enumerate(layout.meaning.words)
        if tags := [at for at, word in words if _TAGS.fullmatch(word) and layout.is_spare(at)]:
            self.names.add("tags")
            yield partial(self._tags, tags)
        if addresses := self._other_addresses():
            self.names.update(part for address in addresses for part in address.values())
            yield partial(self._address, addresses)

    def _part(self, record: Record, part: str) -> str:
        text = record.cells[self._parts[part]] if part in self._parts else ""
        return "" if text in ("-", "0", "0.0") or text.lower() in ("n/a", "null") else text

    def _put(self, record: Record, name: str, *texts: str) -> None:
        text = " ".join(filter(None, texts))
        if text and len(text) <= (self._columns[name].max_length or len(text)):
            record.fields[name] = text

    def _birthdate(self, record: Record) -> None:
        year, month, day = (
            without_float(self._part(record, f"birth_{part}")) for part in ("year", "month", "day")
        )
        if len(year) == 4 and year != "1604":  # Apple writes 1604 for an unknown year.
            with suppress(ValueError):
                text = f"{year}-{month}-{day}" if month.isdigit() else f"{day} {month} {year}"
                record.fields.setdefault("birthdate", read_date(text, "dmy"))

    def _street(self, record: Record) -> None:
        """Put the house number on the side of the street that its column is on."""
        street = record.fields.get("street", "")
        number = without_float(self._part(record, "house_number"))
        if street and number not in street.replace(",", " ").split():
            is_first = self._parts["house_number"] < self._places["street"]
            self._put(record, "street", *((number, street) if is_first else (street, number)))

    def _last_name(self, record: Record) -> None:
        if name := record.fields.get("last_name"):
            prefix = self._part(record, "last_name_prefix")
            prefix = "" if name.lower().startswith(f"{prefix.lower()} ") else prefix
            self._put(record, "last_name", prefix, name, self._part(record, "second_last_name"))

    def _dialled_field(self) -> str:
        """The phone that the codes belong to: the one whose column is nearest."""
        code = self._parts.get("area_code", self._parts.get("dial_code", 0))
        phones = [name for name in ("phone", "mobile") if name in self._places]
        return min(phones, key=lambda name: abs(self._places[name] - code - 0.5), default="")

    def _phone(self, name: str, record: Record) -> None:
        number = record.fields.get(name, "")
        if number.startswith(("+", "00")) or is_placeholder(number, "phone"):
            return
        country = without_float(self._part(record, "dial_code")).lstrip("+0")
        area = without_float(self._part(record, "area_code"))
        area = "" if len(re.sub(r"\D", "", number)) > 8 else area  # It has one already.
        self._put(record, name, f"+{country}" if country.isdigit() else "", area, number)

    def _tags(self, places: list[int], record: Record) -> None:
        texts = [record.fields.get("tags", ""), *(read_tags(record.cells[at]) for at in places)]
        self._put(record, "tags", read_tags("|".join(filter(None, texts))))

    def _other_addresses(self) -> list[dict[int, str]]:
        layout, meaning = self._layout, self._layout.meaning
        if meaning.own_address not in BOOK_ADDRESSES or layout.kind == "account":
            return []
        texts = {name for name, column in self._columns.items() if column.kind == "text"}
        found = (
            {at: part for at, part in columns.items() if part in texts and layout.is_spare(at)}
            for prefix in BOOK_ADDRESSES
            if prefix != meaning.own_address and (columns := meaning.addresses.get(prefix))
        )
        return list(filter(None, found))

    def _address(self, addresses: list[dict[int, str]], record: Record) -> None:
        """Give a record with no address the first of its others, whole."""
        if record.fields.keys() & ADDRESS_PARTS:
            return
        for address in addresses:
            if any(record.cells[at] for at in address):
                for at, part in reversed(address.items()):
                    self._put(record, part, record.cells[at].partition(SEVERAL)[0].strip())
                return
