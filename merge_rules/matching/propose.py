"""Propose match rules from the names and types of a model's fields, and from sample values."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from merge_rules.matching.rules import NAME_KINDS, FieldRule, MatchRules
from merge_rules.matching.sampling import kind_of_names

#: The fields that can name anything, so that `propose` looks at their values.
SAMPLED_FIELDS = ("name", "title", "display_name", "customer_name", "client_name", "member_name")

# The first pattern that matches the whole name, written in snake case, gives the kind.
_TEXT_KINDS = {
    "first_name": r"(first|given|fore|christian)_?names?|f_?name|first|vorname|prenom|nombre",
    "middle_name": r"middle_?(names?|initial)?",
    "last_name": r"(last|family|sur)_?name|l_?name|last|nachname|apellidos?",
    "full_name": r"(full|display|contact|person|customer|client|member|patient)_?name",
    "suffix": r"(name_)?suffix",
    "former_name": r"(maiden|former|previous|birth)_?((last|sur|family)_?)?name|geburtsname",
    "salutation": r"salutation|(name|honorific)_?(prefix|title)|prefix|honorific|anrede|civilite",
    "gender": r"gender(_?identity)?|sex|geschlecht|sexe|sexo|genero|sesso|geslacht",
    "email": r"(\w+_)?e_?mail(_?address)?(_?\d)?",
    "mobile": r"(\w+_)?(mobile|cell)(_?phone)?(_?(number|no))?",
    "phone": r"(\w+_)?(phone|telephone|tel)(_?(number|no))?(_?\d)?",
    "company": (
        r"(company|organi[sz]ation|org|employer|business|account|firm|legal|trading|supplier|vendor)"
        r"(_?name)?"
    ),
    "job_title": r"job_?title|position|occupation",
    "website": r"web_?site(_?url)?|home_?page|domain(_?name)?|linkedin(_url)?",
    "unit": r"(\w+_)?(street|address|addr)_?(line)?_?2|apartment|suite|unit|flat|apt",
    "street": r"(\w+_)?(street(_?address)?|address|addr)(_?line)?(_?1)?",
    "city": r"(\w+_)?(city|town|suburb|locality)",
    "region": r"(\w+_)?(province|county)|((billing|shipping|mailing|home)_)?(state|region)",
    "postal_code": r"(\w+_)?(post(al)?_?code|zip(_?code)?)",
    "country": r"((billing|shipping|mailing|home|address)_?)?country(_?(code|name))?",
    "identifier": (
        r"(tax|vat|national|passport|registration|company|customer|member)_?(id|number|no)"
        r"|vat|ssn|ein|duns|isbn|sku|gtin|ean|serial_?number"
    ),
}
_BIRTHDATE = r"(date_of_)?birth_?(date|day)?|dob|born(_on)?"
# These belong to somebody or something else: an assistant's phone is not the contact's.
_NOT_THEIRS = r"(\w+_)?(assistant|manager|owner|spouse|parent|emergency|referrer|ip|mac|web)_\w+"
_PARENT = r"(ultimate_)?(parent|head_?office|head_?quarters?|hq|(branch|subsidiary|part)_of)(_\w+)?"
#: What a model's name ends with, by the kind of its plain name field.
_MODELS = {
    "company": (
        r"company|organi[sz]ation|business|firm|supplier|vendor|manufacturer|employer|agency|store"
        r"|shop|restaurant|hotel|school|clinic|venue|charity|institution|publisher|branch|office"
    ),
    "full_name": r"person|contact|employee|patient|student|user|author|volunteer|candidate|guest",
    "": r"address",
}
_PERSONAL = {"birthdate", "job_title", "company", "gender", "salutation"}
_OF_PEOPLE = ("middle_name", "suffix", "former_name", "salutation", "gender")


def propose(
    types: Mapping[str, str],
    *,
    samples: Mapping[str, Iterable[object]] | None = None,
    kinds: Mapping[str, str] | None = None,
    model_name: str = "",
) -> MatchRules:
    """Propose rules for a model's fields.

    `types` gives each field's type: "text", "email", "date", or anything else to skip it. `kinds`
    gives the kinds that are already known, with "" for a field to leave out. `samples`, some values
    of the `SAMPLED_FIELDS`, and `model_name` tell whether a plain name is a person's, an
    organisation's or an address's label.
    """
    given = {name: kind for name, kind in (kinds or {}).items() if name in types}
    found = {name: given.get(name, _kind(name, type_)) for name, type_ in types.items()}
    open_ = {_snake(n): n for n, type_ in types.items() if type_ == "text" and n not in given}
    if {"first_name", "last_name"} & {*found.values()}:
        if "title" in open_:
            found[open_["title"]] = "job_title"
    elif plain := _plain_name(open_, found):
        others = {kind for name, kind in found.items() if kind and name != plain}
        values = (samples or {}).get(plain, ())
        found[plain] = _kind_of_plain_name(_snake(plain), others, values, model_name)
        found = {plain: found[plain], **found}
    held = set(found.values())
    unwanted = {"", None}
    if not held & {"street", "city", "postal_code"}:
        unwanted.add("region")
        # Without an address, this is a unit of measure.
        found = {
            name: kind for name, kind in found.items() if _snake(name) != "unit" or name in given
        }
    if not held & {"first_name", "last_name", "full_name"}:
        unwanted.update(_OF_PEOPLE)
    if not held - unwanted - {"country"}:
        unwanted.add("country")
    chosen = {n: k for n, k in found.items() if k and (k not in unwanted or n in given)}
    # Only one field can be each part of a name: one that was given, or else the first.
    ranked = sorted(chosen, key=lambda name: name not in given)
    owners = {chosen[name]: name for name in reversed(ranked)}
    return MatchRules(
        fields=tuple(
            FieldRule(field=name, kind=kind)
            for name, kind in chosen.items()
            if kind not in NAME_KINDS or owners[kind] == name
        )
    )


def is_parent_field(name: str) -> bool:
    """Whether a link of this name leads from an organisation to its parent, as ParentId does."""
    return bool(re.fullmatch(_PARENT, re.sub(r"_?id$", "", _snake(name))))


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower().removesuffix("__c")


def _plain_name(fields: Mapping[str, str], found: Mapping[str, str | None]) -> str | None:
    """The field that names the record, if its own name does not say what kind of name it holds."""
    whole = next((name for name, kind in found.items() if kind == "full_name"), None)
    if whole:
        return whole if _snake(whole) in SAMPLED_FIELDS and whole in fields.values() else None
    return fields.get("name") or fields.get("title")


@lru_cache(maxsize=4096)
def _kind(name: str, type_: str) -> str | None:
    snake = _snake(name)
    if type_ == "date":
        return "birthdate" if re.fullmatch(_BIRTHDATE, snake) else None
    if type_ not in ("text", "email") or (
        not snake.startswith("web_site") and re.fullmatch(_NOT_THEIRS, snake)
    ):
        return None
    if type_ == "email":
        return "email"
    return next((kind for kind, names in _TEXT_KINDS.items() if re.fullmatch(names, snake)), None)


def _kind_of_plain_name(
    field: str, others: set[str], values: Iterable[object], model_name: str
) -> str:
    """A field called "name" is a person's, a company's or a thing's, or an address's label."""
    if field == "title":
        return "text"
    if others & _PERSONAL:
        return "full_name"
    if field == "name" and not others - {"identifier", "country"}:
        # Tags, products and towns have names too, so only the model's name or a legal form tells.
        return (
            "company"
            if "company" in (kind_of_names(values), _kind_of_model(model_name))
            else "text"
        )
    for kind in (kind_of_names(values), _kind_of_model(model_name)):
        if kind or (kind == "" and "street" in others):
            return kind
    if field != "name" or "mobile" in others:
        return "full_name"
    if others & {"email", "phone", "street", "website"}:
        # If in doubt it is a person, whose safeguards are the stricter.
        return "company" if "website" in others else "full_name"
    return "text"


def _kind_of_model(name: str) -> str | None:
    word = _snake(name).rpartition("_")[2]
    return next((kind for kind, names in _MODELS.items() if re.fullmatch(names, word)), None)
