"""Parsing and validating what to merge: the records, and a person's choices."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.registry import schema_of_instances
from crm_merge.schema.layout import Layout
from crm_merge.schema.relations import COLLISION_POLICIES
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec, encryption
from merge_rules import Problem


@dataclass(frozen=True, slots=True, kw_only=True)
class MergeRequest:
    """The records to merge, by primary key in ascending order, and a person's choices."""

    pks: tuple[Any, ...]
    survivor: Any = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    collisions: Mapping[str, Any] = field(default_factory=dict)


def schema_of(records: list[Model]) -> Schema:
    if not records:
        raise _too_few()
    if not all(isinstance(record, Model) for record in records):
        raise TypeError("Give the records as model instances; merge_many() takes keys.")
    return schema_of_instances(records)


def make_request(
    schema: Schema,
    records: Iterable[Any],
    *,
    survivor: Any = None,
    overrides: Mapping[str, Any] | None = None,
    collisions: Mapping[str, Any] | None = None,
) -> MergeRequest:
    """Build a request for these instances or keys. Raises MergeRefused."""
    given = [_pk(schema, record) for record in records]
    pks = tuple(sorted(set(given)))
    if len(pks) == 1 and len(given) > 1:
        raise MergeRefused(_("A record cannot be merged with itself."), code="same_record")
    if len(pks) < 2:
        raise _too_few()
    if len(pks) > 2 and len(pks) > setting("MAX_SET_SIZE"):
        sentence = _("A set can have at most %d records.") % setting("MAX_SET_SIZE")
        raise MergeRefused(sentence, code="too_many")
    if survivor is not None and (survivor := _pk(schema, survivor)) not in pks:
        raise MergeRefused(_("The survivor must be one of the records."), code="bad_survivor")
    check_collision_choices(schema, collisions or {})
    return MergeRequest(
        pks=pks, survivor=survivor, overrides=overrides or {}, collisions=collisions or {}
    )


def _too_few() -> MergeRefused:
    return MergeRefused(_("A merge needs at least two records."), code="too_few")


def _pk(schema: Schema, record: Any) -> Any:
    if isinstance(record, Model):
        if not isinstance(record, schema.table.concrete):
            sentence = _("Only records of one model can be merged together.")
            raise MergeRefused(sentence, code="mixed_models")
        if record.pk is None:
            raise MergeRefused(_("A record is unsaved, or has been deleted."), code="missing")
        return schema.table.pk(schema.table.pk_of(vars(record)))
    try:
        if (pk := schema.table.pk(record)) is not None:
            return pk
    except (ValidationError, TypeError, ValueError):
        pass
    sentence = _("%(key).80r is not a key of %(model)s.") % {"key": record, "model": schema.label}
    raise MergeRefused(sentence, code="missing")


def check_collision_choices(schema: Schema, collisions: Mapping[str, Any]) -> None:
    for name, choice in collisions.items():
        _check_collision_choice(schema, name, choice)


def _check_collision_choice(schema: Schema, name: str, choice: Any) -> None:
    rows = isinstance(choice, Mapping) and isinstance(choice.get("keep"), list | tuple)
    if not rows and choice not in COLLISION_POLICIES:
        raise MergeRefused(
            f"The choice for “{name}” must be “keep_survivor”, “keep_latest” or "
            '{"keep": [row keys]}.',
            code="bad_choice",
        )
    if name not in schema.collision_names:
        raise MergeRefused(f"{schema.label} has no relation “{name}”.", code="bad_choice")


def typed_overrides(
    schema: Schema, layout: Layout, overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Problem]]:
    """Convert overrides to their columns' types. The rules report those of the wrong shape."""
    typed, problems = {}, []
    for name, choice in overrides.items():
        column = layout.columns.get(name)
        try:
            if column is None or not isinstance(choice, Mapping) or len(choice) != 1:
                typed[name] = choice
            elif "from" in choice:
                typed[name] = {"from": _pk(schema, choice["from"])}
            elif "value" in choice and schema.scope and schema.scope.startswith(f"{name}__"):
                raise ValidationError(_("It decides the record's scope."))
            else:
                typed[name] = {key: column.parse(value) for key, value in choice.items()}
        except (ValidationError, MergeRefused):
            label = column.label if column else name
            sentence = _("The value chosen for %s cannot be used there. Choose another.") % label
            problems.append(Problem(code="bad_override", field=name, message=sentence))
    return typed, problems


def choices_as_json(
    schema: Schema, request: MergeRequest, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """A request's choices, with its typed overrides, naming records by their text keys."""
    key = schema.table.key
    choices: dict[str, Any] = {}
    if request.survivor is not None:
        choices["survivor"] = key(request.survivor)
    if overrides:
        choices["overrides"] = {
            name: {"from": key(c["from"])} if isinstance(c, Mapping) and "from" in c else c
            for name, c in overrides.items()
        }
    if request.collisions:
        choices["collisions"] = dict(request.collisions)
    return choices


def load_choices(schema: Schema, pks: Iterable[Any], stored: str) -> dict[str, Any]:
    """Stored choices as keyword arguments. A chosen survivor that has left the set is forgotten."""
    if not stored:
        return {}
    choices: dict[str, Any] = encryption.decrypt_choices(schema.table, json.loads(stored))
    if choices.get("survivor") not in schema.table.keys(pks):
        choices["survivor"] = None
    choices["overrides"] = {
        name: {key: codec.untagged(value) for key, value in choice.items()}
        for name, choice in choices.get("overrides", {}).items()
    }
    for choice in choices.get("collisions", {}).values():
        if isinstance(choice, dict):
            choice["keep"] = codec.untagged(choice["keep"])
    return choices
