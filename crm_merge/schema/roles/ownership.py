"""The columns that say whose a record is: the login that owns it, and the parent that it is in."""

from functools import cache

from crm_merge.schema.relations import foreign_keys, generic_keys
from crm_merge.schema.roles.fields import field_roles
from crm_merge.schema.tables import Field, Table


@cache
def login_columns(table: Table) -> list[str]:
    """The columns that, when filled, let someone log in: a password, or a link to a user."""
    roles = field_roles(table).items()
    return [n for n, r in roles if r.privilege and (r.secret or table.fields[n].one_to_one)]


@cache
def parent_links(table: Table) -> list[tuple[Field, list[str]]]:
    """The required links to another model, each with the columns that name its target."""
    roles, generic = field_roles(table), generic_keys(table.model)
    keys = {type_field: [key_field.attname] for _name, type_field, key_field in generic}
    return [
        (link, [link.attname, *keys.get(link, ())])
        for link in foreign_keys(table.fields.values())
        if not (link.null or link.remote_field.parent_link or roles[link.attname].bookkeeping)
    ]
