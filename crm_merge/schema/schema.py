"""A registered model: the options given to `register()`, and what Django knows of it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist
from django.db.models import ForeignKey, Model, QuerySet

from crm_merge.schema.columns import Column, CustomField, field_column, label_for
from crm_merge.schema.import_profile import ImportProfile
from crm_merge.schema.layout import Layout
from crm_merge.schema.matches import Convert, Link, ModelMatch
from crm_merge.schema.relations import STAY, Relation, relations_of
from crm_merge.schema.roles import field_roles
from crm_merge.schema.roles.relations import HISTORY, PRIVILEGE, RelationRole, relation_role
from crm_merge.schema.roles.role import GIVEN
from crm_merge.schema.tables import Table, is_modified_time, table_of
from crm_merge.schema.types import kind_of

if TYPE_CHECKING:
    from django.contrib.contenttypes.models import ContentType


@dataclass(frozen=True, kw_only=True, eq=False)
class Schema:
    model: type[Model]
    scope: str | None
    visible_to: Callable[[Any], QuerySet[Any]] | None
    exclude: frozenset[str]
    computed: Mapping[str, Any]
    protected: Callable[[Any], bool] | None
    policies: Mapping[str, str]
    custom_fields: tuple[str, Callable[[], Iterable[CustomField]]] | None
    default_rules: Mapping[str, Any]
    roles: Mapping[str, Any]
    #: The permission that a person needs to type a value into a merge.
    edit_permission: str
    #: The `matches` option as it was given. Its models may be registered later than this one.
    match_options: Mapping[Any, Convert | Link]
    #: Returns the schema of a model or of a label, if it is registered.
    find_registered: Callable[[object], "Schema | None"]
    imports: ImportProfile

    @property
    def label(self) -> str:
        return self.model._meta.label

    @cached_property
    def table(self) -> Table:
        return table_of(self.model)

    @property
    def content_type(self) -> "ContentType":
        manager = apps.get_model("contenttypes.ContentType")._default_manager
        content_type: ContentType = manager.get_for_model(self.model)
        return content_type

    @property
    def matches(self) -> list[ModelMatch]:
        """The models that this one is matched against. System checks report unusable entries."""
        given = self.match_options if isinstance(self.match_options, Mapping) else {}
        found = [
            ModelMatch(source=self, target=target, options=options)
            for model, options in given.items()
            if isinstance(options, Convert | Link) and (target := self.find_registered(model))
        ]
        return [match for match in found if isinstance(match.options, Convert) or match.link_field]

    @property
    def converts_into(self) -> list["Schema"]:
        return [match.target for match in self.matches if isinstance(match.options, Convert)]

    def match_with(self, target: "Schema") -> ModelMatch | None:
        return next((match for match in self.matches if match.target is target), None)

    @cached_property
    def relations(self) -> list[Relation]:
        return relations_of(self.table)

    @cached_property
    def shown_relations(self) -> list[Relation]:
        """The relations that a person thinks of: each once, and without those of inheritance."""
        return [r for r in self.relations if not (r.mirror or r.subclass)]

    @cached_property
    def own_relations(self) -> list[Relation]:
        """The model's foreign keys to itself, such as `reports_to`."""
        return [r for r in self.relations if r.table in self.table.lineage and not self.stays(r)]

    @cached_property
    def scope_links(self) -> tuple[Any, ...]:
        """The foreign keys that `scope` follows, in order."""
        links, model = [], self.model
        with suppress(FieldDoesNotExist):
            for name in self.scope.split("__") if self.scope else ():
                if not isinstance(link := model._meta.get_field(name), ForeignKey):
                    break
                links.append(link)
                model = link.remote_field.model
        return tuple(links)

    @cached_property
    def collision_names(self) -> frozenset[str]:
        """The names that a collision policy can use: relations at any depth, and one-to-ones."""
        names = {f.name for f in self.table.fields.values() if f.one_to_one}
        waiting, seen = [self.table], {self.table}
        while waiting:
            for relation in relations_of(waiting.pop()):
                names.update(relation.names)
                if relation.table not in seen:
                    seen.add(relation.table)
                    waiting.append(relation.table)
        return frozenset(names)

    def policy(self, relation: Relation) -> str | None:
        return next((self.policies[n] for n in relation.names if n in self.policies), None)

    def role_of(self, relation: Relation) -> RelationRole:
        if given := next((self.roles[n] for n in relation.names if n in self.roles), None):
            return RelationRole(str(given), GIVEN)
        return relation_role(relation)

    @cached_property
    def privilege_relations(self) -> list[Relation]:
        return [r for r in self.relations if self.role_of(r).name == PRIVILEGE]

    def stays(self, relation: Relation) -> bool:
        """Whether the relation's rows are left as they are."""
        return relation in self._staying

    @cached_property
    def _staying(self) -> set[Relation]:
        return {
            relation
            for relation in self.relations
            if (policy := self.policy(relation)) == STAY
            or (policy is None and self.role_of(relation).name == HISTORY)
        }

    @property
    def is_about_people(self) -> bool:
        kinds = {column.role.match_kind for column in self.fixed_layout.columns.values()}
        return not kinds.isdisjoint({"first_name", "last_name", "full_name"})

    @property
    def json_name(self) -> str | None:
        return self.custom_fields[0] if self.custom_fields else None

    def computed_kind(self, name: str) -> str:
        """Return a computed column's type. That of a function is unknown, so it is "any"."""
        if callable(source := self.computed[name]):
            return "any"
        query = self.table.query().annotate(_value=source).query
        return kind_of(query.annotations["_value"].output_field)

    def layout(self) -> Layout:
        """Return the model's current columns. This calls the host's `custom_fields` function."""
        described = self.custom_fields[1]() if self.custom_fields else ()
        return self.fixed_layout.with_custom(described)

    @cached_property
    def fixed_layout(self) -> Layout:
        derived = {column.name: column for column in self._derived_columns()}
        fields = self._field_columns()
        for column in fields:
            derived.pop(column.name, None)
        withheld = {column.name: column for column in fields if column.role.is_withheld}
        columns = [*(c for c in fields if c.name not in withheld), *derived.values()]
        return Layout(self.table, columns, self.json_name, self.exclude, withheld)

    def _field_columns(self) -> list[Column]:
        lineage = self.table.lineage
        keys: set[Any] = {field for part in lineage for field in part.pk_fields}
        keys.update(
            link for part in lineage for link in part.concrete._meta.parents.values() if link
        )
        columns, roles = [], field_roles(self.table)
        for field in self.table.fields.values():
            hidden = {field.name, field.attname} & self.exclude or field.name == self.json_name
            if hidden or (field in keys and (field.name == "id" or field.auto_created)):
                continue
            in_scope = self.scope in (field.name, field.attname)
            fixed = field in keys or in_scope or is_modified_time(field)
            columns.append(field_column(field, roles[field.attname], read_only=fixed))
        return columns

    def _derived_columns(self) -> Iterable[Column]:
        for relation in self.shown_relations:
            yield Column(
                name=relation.count_name,
                label=f"Number of {relation.label.lower()}",
                kind="integer",
                origin="count",
                source=relation.name,
                read_only=True,
            )
        for name in self.computed:
            kind = self.computed_kind(name)
            yield Column(
                name=name, label=label_for(name), kind=kind, origin="computed", read_only=True
            )
