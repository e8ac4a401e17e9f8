"""Following a snapshot's model and column names through the host's later migrations."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, migrations
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from crm_merge.schema.tables import SubclassTable, Table, part_of, table_labelled, table_of

#: An app's label and a migration's name.
MigrationKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _Step:
    migration: MigrationKey | None
    kind: Literal["rename_model", "rename_field", "remove_field"]
    #: The model's label at the time, in lower case.
    model: str
    old: str
    new: str


def applied_since(moment: datetime) -> dict[MigrationKey, datetime]:
    """When each migration was applied, for those after this moment, in their order."""
    recorder = MigrationRecorder(connections[DEFAULT_DB_ALIAS])
    if not recorder.has_table():
        return {}
    later = recorder.migration_qs.filter(applied__gt=moment).order_by("pk")
    return {(app, name): time for app, name, time in later.values_list("app", "name", "applied")}


class Renames:
    """Follows names through migrations, which are read only once a name is unknown.

    Given the migrations applied after the merge, it also notices a name that has been used again.
    """

    def __init__(self, later: Collection[MigrationKey] = ()) -> None:
        self._later = {key: at for at, key in enumerate(later)}

    def table(self, label: str) -> Table | None:
        """The table that had this label, if it is still there."""
        label, suffix, _rest = label.partition(SubclassTable.SUFFIX)
        for step in self._in_order_applied(_steps() if self._later else []):
            if step.kind == "rename_model" and step.old == label:
                label = step.new
        try:
            return table_labelled(label + suffix)
        except LookupError:
            table = _by_former_label().get(label)
            return part_of(table.model) if table and suffix else table

    def columns(self, table: Table, names: Collection[str]) -> dict[str, str | None]:
        """For each stored column name, the column that it is today, or None."""
        fields = table.fields
        today: dict[str, str | None] = {name: name for name in names}
        if not self._later and fields.keys() >= today.keys():
            return today
        renames = [step for step in _column_steps(table) if step.kind == "rename_field"]
        for step in self._in_order_applied(renames):
            if step.old in today.values():
                changed = {step.old: step.new, step.new: None}
                today = {name: now and changed.get(now, now) for name, now in today.items()}
        if fields.keys() == today.keys() != set(today.values()):
            return {name: name for name in names}  # It was written after them, whatever the dates.
        for name, now in today.items():
            for step in renames if now not in fields else ():
                now = step.new if now == step.old else now
            if now != today[name] and now not in today.values():
                today[name] = now
        return {name: now if now in fields else None for name, now in today.items()}

    def was_removed(self, table: Table, name: str) -> bool:
        """Whether a migration removes this column, under this name or a later one."""
        for step in _column_steps(table):
            if step.old == name:
                if step.kind == "remove_field":
                    return True
                name = step.new
        return False

    def _in_order_applied(self, steps: list[_Step]) -> list[_Step]:
        order: Mapping[Any, int] = self._later
        return sorted((s for s in steps if s.migration in order), key=lambda s: order[s.migration])


@cache
def _steps() -> list[_Step]:
    loader = MigrationLoader(None, load=False, ignore_no_migrations=True)
    loader.load_disk()
    on_disk = loader.disk_migrations
    steps: list[_Step] = []
    for key, migration in sorted(on_disk.items()):
        if not any(tuple(replaced) in on_disk for replaced in migration.replaces):
            # A squashed migration is recorded as applied long after its steps were.
            dated = None if migration.replaces else key
            steps += _steps_in(key[0], dated, migration.operations)
    return steps


def _steps_in(app: str, key: MigrationKey | None, operations: Any) -> Iterator[_Step]:
    for operation in operations:
        if isinstance(operation, migrations.SeparateDatabaseAndState):
            yield from _steps_in(app, key, operation.state_operations)
        elif isinstance(operation, migrations.RenameModel):
            old, new = f"{app}.{operation.old_name_lower}", f"{app}.{operation.new_name_lower}"
            yield _Step(key, "rename_model", old, old, new)
        elif isinstance(operation, migrations.RenameField):
            model = f"{app}.{operation.model_name_lower}"
            yield _Step(key, "rename_field", model, operation.old_name, operation.new_name)
        elif isinstance(operation, migrations.RemoveField):
            model = f"{app}.{operation.model_name_lower}"
            yield _Step(key, "remove_field", model, operation.name, "")


def _history(label: str) -> list[_Step]:
    """The steps of the model that has this label today, oldest first."""
    found = []
    for step in reversed(_steps()):
        if (step.new if step.kind == "rename_model" else step.model) == label:
            found.append(step)
            label = step.model
    return found[::-1]


def _model_renames(model: Any) -> list[_Step]:
    return [step for step in _history(model._meta.label_lower) if step.kind == "rename_model"]


def _column_steps(table: Table) -> list[_Step]:
    """The renames and removals of the table's columns, by attribute name."""
    found = [
        _Step(step.migration, step.kind, step.model, step.old + suffix, step.new + suffix)
        for part in table.lineage
        for step in _history(part.concrete._meta.label_lower)
        if step.kind != "rename_model"
        for suffix in ("", "_id")
    ]
    if table.model._meta.auto_created:
        # A many-to-many table's columns are named after the models that it joins.
        for model in {field.related_model for field in table.fields.values() if field.is_relation}:
            for step in _model_renames(model):
                for prefix in ("", "from_", "to_"):
                    old, new = (f"{prefix}{n.partition('.')[2]}_id" for n in (step.old, step.new))
                    found.append(_Step(step.migration, "rename_field", table.label, old, new))
    return found


def _by_former_label() -> dict[str, Table]:
    found: dict[str, Table] = {}
    for model in apps.get_models():
        former = [step.old for step in _model_renames(model)]
        found |= dict.fromkeys(former, table_of(model))
        for field in model._meta.local_many_to_many:
            through: Any = field.remote_field.through
            names = [field.name]
            for step in reversed(_history(model._meta.label_lower)):
                if step.kind == "rename_field" and step.new == names[-1]:
                    names.append(step.old)
            if through._meta.auto_created:
                labels = [model._meta.label_lower, *former]
                found |= {
                    f"{m}_{name}".lower(): table_of(through) for m in labels for name in names
                }
    return found
