"""The role of each relation: a child to move, a history to leave, or a right."""

import re
from dataclasses import dataclass
from functools import cache

from django.apps import apps

from crm_merge import libraries
from crm_merge.schema.relations import Relation, foreign_keys
from crm_merge.schema.roles.fields import CREDENTIAL_MODEL, field_roles, is_login_model
from crm_merge.schema.roles.words import words_of
from crm_merge.schema.tables import Table

CHILD = "child"
HISTORY = "history"
PRIVILEGE = "privilege"

#: What `register(roles=...)` takes for a relation.
RELATION_ROLES = (CHILD, HISTORY, PRIVILEGE)

_RIGHTS = ("auth.group", "auth.permission")
_LOGIN_ROWS = ("social account", "social auth", "email address", "permission", "role", "membership")

_SIGNS_IN = re.compile(r"api|auth|access|refresh|session|login|private|secret|jwt|bearer|otp")
_LOG = re.compile(r"\b(audit\w*|historical|change ?log|log ?entry)\b")
# These name a history only after the name of a model: "order history", but not "call history".
_PAST = re.compile(r"(?P<of>.*?) ?(history|revision|version|change)( (entry|item|record))?")
_ANY_MODEL = ("", "object", "model", "record", "field", "change", "edit", "value")
_INDEX = re.compile(r"\b(search (index|entry|document|vector)|index entry)\b")


@dataclass(frozen=True, slots=True)
class RelationRole:
    name: str
    why: str = ""
    #: A cache, or an index that no library looks after. A loser's rows go with it.
    is_own_index: bool = False


@cache
def relation_role(relation: Relation) -> RelationRole:
    """What Django's metadata says. `Schema.role_of` adds what `register()` was told."""
    model = relation.table.concrete
    if libraries.is_cache(model):
        return RelationRole(HISTORY, "Its rows are made from the record.", is_own_index=True)
    if libraries.is_search_index(model) and not relation.constrained:
        return RelationRole(HISTORY, "It is a search index, which its library updates.")
    if _INDEX.search(words_of(model.__name__)) and _is_about(relation):
        return RelationRole(HISTORY, "Its name says that it is a search index.", is_own_index=True)
    if why := why_history(relation.table):
        if not relation.constrained and (relation.type_column or not relation.cascades):
            return RelationRole(HISTORY, why)
        if libraries.why_history(model):
            return RelationRole(CHILD, f"{why} Its rows cannot outlive the record, so they move.")
    if why := _why_privilege(relation):
        return RelationRole(PRIVILEGE, why)
    return RelationRole(CHILD)


@cache
def why_history(table: Table) -> str:
    """A sentence, if the table is a log of changes to other rows."""
    model = table.concrete
    if why := libraries.why_history(model):
        return why
    if {"pgh_id", "pgh_created_at"} <= table.fields.keys():
        return "Triggers log changes in it."
    words, past = words_of(model.__name__), _PAST.fullmatch(words_of(model.__name__))
    models = {words_of(other.__name__) for other in apps.get_models()}
    named = _LOG.search(words) or (past and past["of"] in {*_ANY_MODEL, *models})
    return "Its name says that it logs changes." if named and not model._meta.auto_created else ""


def _is_about(relation: Relation) -> bool:
    """Whether the link names what an index entry is for, and not, say, that thing's owner."""
    if relation.subclass:
        return False
    links = foreign_keys(relation.table.fields.values())
    return bool(relation.type_column) or relation.field.unique or links == [relation.field]


def _why_privilege(relation: Relation) -> str:
    model, links = relation.table.model, foreign_keys(relation.table.fields.values())
    if relation.subclass:
        return ""
    if any(link.related_model._meta.label_lower in _RIGHTS for link in links):
        return "Its rows give a group or a permission."
    if is_login_model(model):
        return "Its rows are logins."
    # An order's or a feed's own token is a secret too, but nobody logs in with it.
    secrets = {name: role for name, role in field_roles(relation.table).items() if role.secret}
    named = CREDENTIAL_MODEL.search(words_of(model.__name__))
    if any(named or role.privilege or _SIGNS_IN.search(name) for name, role in secrets.items()):
        return "Its rows hold a token or a password."
    target = relation.field.related_model
    of_login = isinstance(target, type) and is_login_model(target)
    if of_login and words_of(model.__name__).endswith(_LOGIN_ROWS):
        return "Its rows are ways to log in, or rights."
    return ""
