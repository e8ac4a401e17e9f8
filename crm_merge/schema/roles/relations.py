"""The role of each relation: a child to move, a history to leave, or a right."""

from dataclasses import dataclass
from functools import cache

from crm_merge.schema.relations import Relation, foreign_keys
from crm_merge.schema.roles.fields import field_roles, is_login_model
from crm_merge.schema.roles.words import words_of

CHILD = "child"
HISTORY = "history"
PRIVILEGE = "privilege"

#: What `register(roles=...)` takes for a relation.
RELATION_ROLES = (CHILD, HISTORY, PRIVILEGE)

_RIGHTS = ("auth.group", "auth.permission")
_LOGIN_ROWS = ("social account", "social auth", "email address", "permission", "role", "membership")


@dataclass(frozen=True, slots=True)
class RelationRole:
    name: str
    why: str = ""


@cache
def relation_role(relation: Relation) -> RelationRole:
    """What Django's metadata says. `Schema.role_of` adds what `register()` was told."""
    if why := _why_privilege(relation):
        return RelationRole(PRIVILEGE, why)
    return RelationRole(CHILD)


def _why_privilege(relation: Relation) -> str:
    model, links = relation.table.model, foreign_keys(relation.table.fields.values())
    if relation.subclass:
        return ""
    if any(link.related_model._meta.label_lower in _RIGHTS for link in links):
        return "Its rows give a group or a permission."
    if is_login_model(model):
        return "Its rows are logins."
    if any(role.secret for role in field_roles(relation.table).values()):
        return "Its rows hold a token or a password."
    target = relation.field.related_model
    of_login = isinstance(target, type) and is_login_model(target)
    if of_login and words_of(model.__name__).endswith(_LOGIN_ROWS):
        return "Its rows are ways to log in, or rights."
    return ""
