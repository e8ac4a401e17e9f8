"""What a record says about an organisation: its own, or the one that it belongs to."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from jellyfish import metaphone

from merge_rules.matching import company_names, domains, emails, normalise
from merge_rules.matching.company_names import Registration
from merge_rules.matching.rules import FieldRule, MatchRules
from merge_rules.matching.table import Row
from merge_rules.placeholders import is_placeholder

PLACE_KINDS = ("phone", "street", "postal_code", "city")
#: The kinds of field that an `Affiliation` reads.
AFFILIATION_KINDS = ("company", "website", "email", *PLACE_KINDS)


class Name(NamedTuple):
    field: str
    registration: Registration | None


class AffiliationReader:
    """Reads rows that have these rules' fields."""

    def __init__(self, rules: MatchRules) -> None:
        self.fields: dict[str, list[tuple[int, FieldRule]]] = defaultdict(list)
        for at, rule in enumerate(rules.fields, 1):
            if rule.weight:
                self.fields[rule.kind].append((at, rule))

    def __call__(self, row: Row) -> "Affiliation":
        return Affiliation(self, row)

    def texts(self, row: Row, kind: str) -> Iterator[tuple[str, FieldRule]]:
        for at, rule in self.fields.get(kind, ()):
            if text := normalise.as_text(row[at]):
                yield text, rule


class Affiliation:
    """One record's company names and domains, and where it is."""

    def __init__(self, reader: AffiliationReader, row: Row) -> None:
        self.reader, self.row = reader, row
        self.scope = "" if row[0] is None else str(row[0])
        #: Each name in its standard spelling.
        self.names: dict[str, Name] = {}
        for text, rule in reader.texts(row, "company"):
            name, registration = _company(text)
            if name and all(name != _company(ignored)[0] for ignored in rule.ignore):
                self.names.setdefault(name, Name(rule.field, registration))
        #: The field of each registered domain. A page on a platform counts as a domain.
        self.domains: dict[str, str] = {}
        for text, rule in reader.texts(row, "website"):
            domain = _website(text) or domains.platform_named(text, self.names)
            if domain and domain not in map(_website, rule.ignore):
                self.domains.setdefault(domain, rule.field)
        self.websites = frozenset(self.domains)
        for text, rule in reader.texts(row, "email"):
            address = emails.email(text)
            if (domain := _work_domain(address.partition("@")[2])) and not _ignores(rule, address):
                self.domains.setdefault(domain, rule.field)

    @cached_property
    def own_domains(self) -> frozenset[str]:
        """The domains, without pages on platforms: a firm has such a page beside its own site."""
        return frozenset(domain for domain in self.domains if "/" not in domain)

    @cached_property
    def places(self) -> dict[str, dict[str, str]]:
        """For each of `PLACE_KINDS`, the field of each value."""
        return {
            kind: {
                value: rule.field
                for text, rule in self.reader.texts(self.row, kind)
                if (value := _place(kind, text))
                and all(value != _place(kind, ignored) for ignored in rule.ignore)
            }
            for kind in PLACE_KINDS
        }

    def domain_keys(self, only: Iterable[str] | None = None) -> list[Hashable]:
        return [(self.scope, "domain", each) for each in (self.domains if only is None else only)]

    def name_keys(self) -> list[Hashable]:
        return [(self.scope, "name", name.replace(" ", "")) for name in self.names]

    def loose_keys(self, name: str) -> list[Hashable]:
        """Keys of which a misspelt or a longer form of the name is likely to keep one."""
        whole = name.replace(" ", "")
        parts = {"word": name.partition(" ")[0], "start": whole[:6], "end": whole[-10:]}
        parts["sound"] = metaphone(whole)
        return [(self.scope, family, part) for family, part in parts.items() if part]

    def details(self) -> list[Hashable]:
        """The values that tell the branches of one chain apart."""
        places = ((kind, value) for kind, values in self.places.items() for value in values)
        return [*self.domain_keys(), *self.name_keys(), *places]


@lru_cache(maxsize=2**14)
def _company(text: str) -> tuple[str, Registration | None]:
    name, registration = company_names.read_company(text)
    if is_placeholder(text, "company") or name.replace(" ", "") in company_names.NO_EMPLOYER:
        return "", None
    return name, registration


@lru_cache(maxsize=2**14)
def _website(text: str) -> str:
    return domains.website(text)[0]


@lru_cache(maxsize=2**14)
def _work_domain(host: str) -> str:
    domain = domains.registered_domain(host) if host else ""
    return "" if domains.is_free_mail(host) or domains.is_free_mail(domain) else domain


@lru_cache(maxsize=2**14)
def _place(kind: str, text: str) -> str:
    if kind not in normalise.UNCHECKED and is_placeholder(text, kind):
        return ""
    found = normalise.READERS[kind](text)
    return found[0] if isinstance(found, tuple) else found


def _ignores(rule: FieldRule, address: str) -> bool:
    """An entry that starts with "@" stands for every address at that domain."""
    return any(
        address.endswith(entry.lower()) if entry.startswith("@") else address == emails.email(entry)
        for entry in rule.ignore
    )
