"""Propose match rules from nothing but the names and types of a model's fields."""

import re
from collections.abc import Mapping
from functools import lru_cache

from merge_rules.matching.rules import NAME_KINDS, FieldRule, MatchRules

# The first pattern that matches the whole name, written in snake case, gives the kind.
_TEXT_KINDS = {
    "first_name": r"(first|given|fore|christian)_?names?|f_?name|first|vorname|prenom|nombre",
    "middle_name": r"middle_?(names?|initial)?",
    "last_name": r"(last|family|sur)_?name|l_?name|last|nachname|apellidos?",
    "full_name": r"(full|display|contact|person|customer|client|member|patient)_?name",
    "suffix": r"(name_)?suffix",
    "email": r"(\w+_)?e_?mail(_?address)?(_?\d)?",
    "mobile": r"(\w+_)?(mobile|cell)(_?phone)?(_?(number|no))?",
    "phone": r"(\w+_)?(phone|telephone|tel)(_?(number|no))?(_?\d)?",
    "company": r"(company|organi[sz]ation|org|employer|business|account|firm|legal)(_?name)?",
    "job_title": r"job_?title|position|occupation",
    "website": r"web_?site|homepage|domain|linkedin(_url)?",
    "unit": r"(\w+_)?(street|address|addr)_?(line)?_?2|apartment|suite",
    "street": r"(\w+_)?(street(_?address)?|address|addr)(_?line)?(_?1)?",
    "city": r"(\w+_)?(city|town|suburb|locality)",
    "region": r"(\w+_)?(province|county)|((billing|shipping|mailing|home)_)?(state|region)",
    "postal_code": r"(\w+_)?(post(al)?_?code|zip(_?code)?)",
    "identifier": (
        r"(tax|vat|national|passport|registration|company|customer|member)_?(id|number|no)"
        r"|vat|ssn|ein|duns|isbn|sku|gtin|ean|serial_?number"
    ),
}
_BIRTHDATE = r"(date_of_)?birth_?(date|day)?|dob|born(_on)?"
# These belong to somebody or something else: an assistant's phone is not the contact's.
_NOT_THEIRS = r"(\w+_)?(assistant|manager|owner|spouse|parent|emergency|referrer|ip|mac|web)_\w+"


def propose(types: Mapping[str, str]) -> MatchRules:
    """`types` gives each field's type: "text", "email", "date", or anything else to skip it."""
    kinds = {name: kind for name, type_ in types.items() if (kind := _kind(name, type_))}
    found = set(kinds.values())
    plain = next((n for n in ("name", "title") if types.get(n) == "text"), None)
    if found & {"first_name", "last_name"}:
        if types.get("title") == "text":
            kinds["title"] = "job_title"
    elif plain and "full_name" not in found:
        kinds = {plain: _kind_of_plain_name(plain, found), **kinds}
    if not set(kinds.values()) & {"street", "city", "postal_code"}:
        kinds = {name: kind for name, kind in kinds.items() if kind != "region"}
    firsts = {kind: name for name, kind in reversed(kinds.items())}
    return MatchRules(
        fields=tuple(
            FieldRule(field=name, kind=kind)
            for name, kind in kinds.items()
            if kind not in NAME_KINDS or firsts[kind] == name
        )
    )


@lru_cache(maxsize=4096)
def _kind(name: str, type_: str) -> str | None:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower().removesuffix("__c")
    if type_ == "date":
        return "birthdate" if re.fullmatch(_BIRTHDATE, snake) else None
    if type_ not in ("text", "email") or (snake != "web_site" and re.fullmatch(_NOT_THEIRS, snake)):
        return None
    if type_ == "email":
        return "email"
    return next((kind for kind, names in _TEXT_KINDS.items() if re.fullmatch(names, snake)), None)


def _kind_of_plain_name(field: str, found: set[str]) -> str:
    """A field called "name" is a person's, a company's or a thing's: the other fields tell."""
    if field == "name" and found & {"birthdate", "mobile", "job_title", "company"}:
        return "full_name"
    if field == "name" and found & {"email", "phone", "street", "website"}:
        return "company" if "website" in found else "full_name"
    return "text"
