"""`dedupe inspect`."""

from collections.abc import Iterator

from crm_merge.management.subcommands.base import Subcommand
from crm_merge.registry import schemas
from crm_merge.schema.columns import Column
from crm_merge.schema.roles import is_login_model
from crm_merge.schema.roles.ownership import parent_links
from crm_merge.schema.roles.role import GIVEN
from crm_merge.schema.schema import Schema

#: A name, its role, and why it has that role.
Line = tuple[str, str, str]


class InspectCommand(Subcommand):
    help = "Show what each field and relation is taken to mean, and why."

    def run(self) -> None:
        for schema in schemas() if schemas() and not self.options.model else [self.schema]:
            self.say(schema.label)
            if is_login_model(schema.model):
                self.say("Its records are logins, so they never merge unattended.")
            self._table("Field", list(_fields(schema)))
            self._table("Relation", list(_relations(schema)))
            self.say("")
        self.say('To correct a role: crm_merge.register(Model, roles={"field": "plain"}).')

    def _table(self, heading: str, lines: list[Line]) -> None:
        if not lines:
            return
        lines = [(heading, "Role", "Why"), *lines]
        first, second = (max(len(line[at]) for line in lines) for at in (0, 1))
        self.say("")
        for name, role, why in lines:
            self.say(f"  {name:{first}}  {role:{second}}  {why}".rstrip())


def _fields(schema: Schema) -> Iterator[Line]:
    layout = schema.layout()
    parents = {field.name for field, _columns in parent_links(schema.table)}
    for column in (*layout.columns.values(), *layout.withheld.values()):
        if column.is_stored:
            yield _field(column, is_parent=column.name in parents)
    for name in sorted(schema.exclude):
        yield name, "excluded", GIVEN


def _field(column: Column, *, is_parent: bool) -> Line:
    names, why = column.role.names, list(column.role.why)
    if is_parent:
        names.append("parent")
        why.append("It is a required link, so records that differ in it wait for a person.")
    return column.name, ", ".join(names) or "plain", " ".join(why)


def _relations(schema: Schema) -> Iterator[Line]:
    for relation in schema.shown_relations:
        role = schema.role_of(relation)
        effect = "Its rows stay." if schema.stays(relation) else "Its rows move to the survivor."
        yield relation.name, role.name, f"{role.why} {effect}".strip()
