"""The headers that any model's fields are known by: their names, labels and roles."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crm_merge.imports.readers.table import plain
from crm_merge.schema.columns import Column
from crm_merge.schema.roles.consent import consent_in
from crm_merge.schema.roles.groups import address_part

if TYPE_CHECKING:
    from crm_merge.imports.target import Target

FULL_NAME, SET_ID = "full_name", "set_id"

NAME_PARTS = ("first_name", "middle_name", "last_name", "suffix")
#: What lists of events and visits call their people, the likeliest first.
PEOPLE = ("attendee", "participant", "registrant", "delegate", "visitor", "guest")

ID_HEADERS = ["externalid", "id", "recordid", "pk", "uuid", "guid", "vcarduid"]
CREATED_HEADERS = [
    *("createdat", "createddate", "createdate", "createdtime", "created", "datecreated"),
    *("createdon", "creationdate", "dateadded", "addtime"),
]
MODIFIED_HEADERS = [
    *("updatedat", "lastmodifieddate", "modifiedtime", "updatetime", "lastchanged", "lastmodified"),
    *("modifiedon", "modifiedat", "modified", "datemodified", "modifieddate", "lastupdated"),
    *("updatedon", "updateddate", "updated", "systemmodstamp"),
]
_BY_MATCH_KIND = {
    "first_name": "firstname givenname forename first",
    "middle_name": "middlename",
    "last_name": "lastname surname familyname last",
    "full_name": " ".join(["fullname name contactname displayname", *(f"{p}name" for p in PEOPLE)]),
    "email": "email emailaddress primaryemail workemail mail email1value",
    "phone": "phone phonenumber telephone tel businessphone workphone mobile mobilephone cell"
    " phone1value",
    "mobile": "mobile mobilephone mobilenumber cell cellphone",
    "company": "company companyname accountname organization organisation employer"
    " organizationname",
    "job_title": "jobtitle title position",
    "website": "website websiteurl url web domain homepage companydomainname",
    "birthdate": "birthdate birthday dateofbirth dob",
}
_OWN_ADDRESSES = ("", "mailing", "billing", "address1", "business", "home")


class Candidate(NamedTuple):
    """A column that could fill a field. The lowest rank is the most certain."""

    rank: int
    index: int  # type: ignore[assignment]
    name: str


def meanings(target: "Target") -> dict[str, list[tuple[int, str]]]:
    """For each plain header, the fields that it could mean, with their ranks."""
    found: dict[str, list[tuple[int, str]]] = {plain(SET_ID): [(0, SET_ID)]}
    login_name = getattr(target.schema.model, "USERNAME_FIELD", None)
    for name, column in target.columns.items():
        # A file gives no rights unless someone maps its column on purpose. A login needs its name.
        gives_rights = column.role.privilege and name != login_name
        for rank, word in () if gives_rights else _headers_of(target, column):
            found.setdefault(word, []).append((rank, name))
    if target.named("first_name") and target.named("last_name"):
        for word in _BY_MATCH_KIND["full_name"].split():
            found.setdefault(word, []).append((50, FULL_NAME))
    found.pop("", None)
    return found


def _headers_of(target: "Target", column: Column) -> Iterator[tuple[int, str]]:
    name, label, meta = plain(column.name), plain(column.label), target.schema.model._meta
    own = [plain(str(word)) for word in (meta.model_name, meta.verbose_name)]
    given = target.profile.headers.get(column.name, ())
    yield from enumerate(map(plain, [given] if isinstance(given, str) else given), 2)
    # A stand-in for a field that the model lacks gives way to the model's own fields.
    yield (0 if column.source else 29), name
    yield (1 if column.source else 29), label
    words = [f"{prefix}{name}" for prefix in own]
    if column.kind == "link":
        yield from ((-1, f"{word}{end}") for word in (name, label) for end in ("id", "externalid"))
        words += [f"{name}name", f"{name}code"]
    if column.name == target.id_name:
        words = [*ID_HEADERS, *(f"{prefix}id" for prefix in own)]
    words += CREATED_HEADERS if column.name == target.created_name else []
    words += MODIFIED_HEADERS if column.name == target.modified_name else []
    if column.origin == "field":
        words += _BY_MATCH_KIND.get(column.role.match_kind, "").split()
    yield from enumerate(words, 30)


def candidates(target: "Target", headers: Sequence[str]) -> list[Candidate]:
    """Return each header's possible fields, the most certain first."""
    known = meanings(target)
    found = [
        Candidate(-2 if header == name else rank, index, name)
        for index, header in enumerate(headers)
        for rank, name in known.get(plain(header.removesuffix("__c")), ())
    ]
    return sorted([*found, *_address(target, headers), *_consents(target, headers)])


def _address(target: "Target", headers: Sequence[str]) -> Iterator[Candidate]:
    """Give the model's first address the parts of one address in the file."""
    parts = {n: c.role.part for n, c in target.stored.items() if c.field and c.role.part}
    group = next((p.group for p in parts.values() if p.part in ("street", "city")), None)
    names = {part.part: name for name, part in parts.items() if part.group == group}
    found = [(at, *match) for at, h in enumerate(headers) if (match := address_part(plain(h)))]
    prefixes = [prefix for _at, prefix, part in found if part in names]
    chosen = max(_OWN_ADDRESSES, key=prefixes.count)
    for at, prefix, part in found:
        if prefix == chosen and part in names:
            yield Candidate(60 + plain(headers[at]).endswith(f"{part}code"), at, names[part])


def _consents(target: "Target", headers: Sequence[str]) -> Iterator[Candidate]:
    """Match a model's only opt-out with a file's only opt-out, and likewise for opt-ins."""
    roles = [consent_in(header) for header in headers]
    for sense in ("opt_out", "opt_in"):
        places = [at for at, r in enumerate(roles) if r and r.sense == sense and r.about_contact]
        names = [
            name
            for name, column in target.stored.items()
            if column.kind == "boolean" and column.field and (role := column.role.consent)
            if role.sense == sense and role.about_contact
        ]
        if len(places) == len(names) == 1:
            yield Candidate(70, places[0], names[0])
