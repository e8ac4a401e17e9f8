"""The role of each field of a model, from its class, its name and the model's bases."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from django.conf import settings
from django.db import connection, models
from django.utils.crypto import salted_hmac

from crm_merge import libraries
from crm_merge.libraries.choices import choices_of
from crm_merge.schema.roles.by_name import roles_by_name
from crm_merge.schema.roles.consent import Consent, is_refusal
from crm_merge.schema.roles.role import Role
from crm_merge.schema.roles.words import words_of
from crm_merge.schema.tables import Field, Table, is_automatic_time
from crm_merge.schema.types import kind_of
from merge_rules.matching import propose

#: What `register(roles=...)` said, by model.
_given: dict[type[models.Model], Mapping[str, Any]] = {}

_ENCRYPTING_CLASS = re.compile(r"crypt|fernet|pgp|cipher", re.IGNORECASE)
_TRIAL_TEXT = "trial"
_LOGIN_LINK = re.compile(r"((portal|auth|site|web|django|linked) )?(user|login)( account)?|account")
_MEMBER_RIGHTS = ("role", "is_owner", "is_manager", "permissions")
CREDENTIAL_MODEL = re.compile(
    r"\b(token|api ?key|session|credential|authenticator|confirmation|t?otp|hotp|grant)\b"
)
_CREDENTIAL_FIELDS = ("key", "code", "data", "value", "digest", "hashed_key", "session_data")


def set_roles(model: type[models.Model], given: Mapping[str, Any]) -> None:
    _given[model._meta.concrete_model or model] = given
    field_roles.cache_clear()


def given_roles(table: Table) -> dict[str, Any]:
    """What `register(roles=...)` said of this model and of those that it inherits from."""
    return {k: v for part in table.lineage for k, v in _given.get(part.concrete, {}).items()}


def is_login_model(model: type[models.Model]) -> bool:
    """Whether a row is an account that someone can log in to."""
    concrete = model._meta.concrete_model or model
    labels = {part._meta.label_lower for part in (concrete, *concrete._meta.all_parents)}
    return settings.AUTH_USER_MODEL.lower() in labels or hasattr(model, "USERNAME_FIELD")


@cache
def field_roles(table: Table) -> dict[str, Role]:
    """The role of every column of any model, by attribute name."""
    fields = {field.name: field for field in table.fields.values()}
    kinds = {name: _type_of(field) for name, field in fields.items()}
    by_name = roles_by_name(kinds, {name: str(f.verbose_name) for name, f in fields.items()})
    roles = {name: _from_class(table, field, by_name[name]) for name, field in fields.items()}
    typed = [n for n, f in fields.items() if not (is_automatic_time(f) or f.auto_created)]
    roles |= _with_match_kinds({n: roles[n] for n in typed}, kinds, table.concrete.__name__)
    given = given_roles(table)
    for name, field in fields.items():
        for key in {name, field.attname} & given.keys():
            roles[name] = roles[name].corrected(given[key])
    return {field.attname: roles[name] for name, field in fields.items()}


def public_key(table: Table, pk: Any) -> str:
    """The text by which a page or the API names a related row, whose own key may be a token."""
    roles, key = field_roles(table), table.key(pk)
    if any(roles[name].secret for name in table.pk_names):
        return salted_hmac(__name__, key, algorithm="sha256").hexdigest()[:16]
    return key


@lru_cache(maxsize=64)
def custom_field_roles(described: tuple[tuple[str, str, str], ...]) -> dict[str, Role]:
    """The roles of custom fields, each given as its name, label and type."""
    kinds = {name: kind for name, _label, kind in described}
    roles = roles_by_name(kinds, {name: label for name, label, _kind in described if label})
    for name, role in roles.items():
        # One at a time, because a custom "name" or "title" could be anything. A gender or a
        # salutation is proposed only beside a person's name.
        beside = {} if name in ("name", "title") else {"surname": Role()}
        types = {"surname": "text", name: kinds[name]}
        roles[name] = _with_match_kinds({name: role}, kinds)[name]
        if beside and not roles[name].match_kind:
            roles[name] = _with_match_kinds(beside | {name: role}, types)[name]
    return roles


def _type_of(field: Field) -> str:
    return "email" if isinstance(field, models.EmailField) else kind_of(field)


def _with_match_kinds(
    roles: Mapping[str, Role], kinds: Mapping[str, str], model_name: str = ""
) -> dict[str, Role]:
    usable = {
        name: kinds[name]
        for name, role in roles.items()
        if not (role.is_withheld or (role.consent and role.consent.sense != "status"))
    }
    why = "Its name and type say how to compare it."
    proposed = propose(usable, model_name=model_name).fields
    return dict(roles) | {r.field: roles[r.field].because(why, match_kind=r.kind) for r in proposed}


def _from_class(table: Table, field: Field, role: Role) -> Role:
    if found := libraries.field_role(field):
        name, why = found
        role = (Role() if name in ("bookkeeping", "plain") else role).named(name, why)
    if _encrypts(field):
        role = role.because(f"Its class, {type(field).__name__}, encrypts it.", encrypted=True)
    if isinstance(field, models.FileField):
        role = role.because("It is a file field.", file=True)
    if field.name in _CREDENTIAL_FIELDS and CREDENTIAL_MODEL.search(words_of(field.model.__name__)):
        role = role.because(f"It holds the secret of a {field.model.__name__}.", secret=True)
    if field.choices and not field.is_relation:
        role = _of_choices(field, role)
    if is_login_model(table.model):
        return _of_login(table.model, field, role)
    link: Any = field
    if link.one_to_one and not link.remote_field.parent_link and is_login_model(link.related_model):
        return role.because("It links the record to a login.", privilege=True)
    if _names_a_login(field) and field.null:
        return role.because("It says whose login the record belongs to.", privilege=True)
    if field.name in _MEMBER_RIGHTS and any(map(_names_a_login, table.fields.values())):
        return role.because("It says what the linked user may do.", privilege=True)
    return role


def _of_choices(field: Field, role: Role) -> Role:
    """The labels say what a code such as 2 or "U" means."""
    choices = choices_of(field)
    if role.consent and not isinstance(field, models.BooleanField):
        return replace(role, consent=role.consent.with_choices(choices))
    labels = [words_of(str(label)) for _code, label in choices]
    if not role.consent and any(map(is_refusal, labels)):
        consent = Consent("status").with_choices(choices)
        return role.because("One of its choices is a refusal.", consent=consent)
    if "role" in words_of(field.name) and not {"admin", "superuser"}.isdisjoint(labels):
        return role.because("One of its choices gives rights.", privilege=True)
    return role


def _names_a_login(field: Any) -> bool:
    """`user` or `portal_user` is the person's own login. `owner` or `created_by` is staff."""
    linked = field.many_to_one and is_login_model(field.related_model)
    return linked and bool(_LOGIN_LINK.fullmatch(words_of(field.name)))


def _of_login(model: Any, field: Field, role: Role) -> Role:
    if field.name == getattr(model, "USERNAME_FIELD", None):
        return role.because("It is the name that the account logs in with.", privilege=True)
    if field.name in ("is_active", "is_staff", "is_superuser", "role", "user_type"):
        return role.because("It says what the account may do.", privilege=True)
    return role


def _encrypts(field: Field) -> bool:
    """Whether the class is named so, or stores a trial text in a form that hides it."""
    classes = (f"{cls.__module__}.{cls.__name__}" for cls in type(field).__mro__)
    if any(map(_ENCRYPTING_CLASS.search, classes)):
        return True
    textual = isinstance(field, models.CharField | models.TextField | models.BinaryField)
    if not (textual and hasattr(field, "from_db_value")):
        return False
    try:
        stored = field.get_db_prep_save(_TRIAL_TEXT, connection)
        hidden = _TRIAL_TEXT not in str(stored).lower()
        return hidden and field.from_db_value(stored, None, connection) == _TRIAL_TEXT
    except Exception:  # The field takes only values of its own kind, as a phone number does.
        return False
