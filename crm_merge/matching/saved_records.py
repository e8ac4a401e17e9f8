"""Keeping the match index, and a large queue's search, current when the host saves a record.

A save that changes no matched field costs one query. It reads the record, its index entries, and
what the config that this process has kept was made from.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import Model
from django.db.models.signals import post_save

from crm_merge import signals
from crm_merge.errors import Refused
from crm_merge.matching import index
from crm_merge.matching.columns import LinkedColumn
from crm_merge.matching.config import MatchConfig, Sources
from crm_merge.matching.records import MatchRecords
from crm_merge.models import MatchSetup
from crm_merge.registry import get_schema, registrations_of
from crm_merge.schema.schema import Schema
from crm_merge.sets import search_text
from crm_merge.storage import match_keys, model_code
from crm_merge.storage.transactions import after_commit
from merge_rules.matching import RecordTable

#: The config that this process last used for each model. Every save checks that it still holds.
_kept: dict[Schema, MatchConfig] = {}
#: The keys of the records that have been saved during the current merge or undo.
_deferred: ContextVar[dict[Schema, set[str]] | None] = ContextVar("crm_merge_saved", default=None)


def install(schema: Schema, **kwargs: Any) -> None:
    for model in {schema.model, *apps.get_models()}:
        if issubclass(model, schema.table.concrete):
            post_save.connect(_index_saved_record, sender=model)
    signals.post_erase.connect(_remove_erased, sender=schema.model)


def keep(config: MatchConfig) -> None:
    """Have saves use this freshly read config for as long as the stored rules agree with it."""
    config.keys_digest  # noqa: B018 - Compiles the rules, or raises Refused.
    _kept[config.schema] = config


@contextmanager
def deferred() -> Iterator[dict[Schema, set[str]]]:
    """Collect the keys of the records that a merge or an undo saves, to deal with them together.

    The caller may add and remove keys. The records are indexed once the transaction commits.
    """
    saved: dict[Schema, set[str]] = defaultdict(set)
    token = _deferred.set(saved)
    try:
        yield saved
    finally:
        _deferred.reset(token)
    for schema, keys in saved.items():
        if keys:
            search_text.note_edits(schema, keys)
            after_commit(_index_together, schema, keys)


def _index_together(schema: Schema, keys: Collection[str]) -> None:
    with suppress(Refused):
        config = MatchConfig(schema)
        if config.stored.on_save != MatchSetup.OnSave.OFF and config.rules.field_names:
            index.index_records(config, keys)


@model_code.skipped_in_bulk
def _index_saved_record(
    sender: type[Model], instance: Model, raw: bool, using: str, **kwargs: Any
) -> None:
    if raw or using != DEFAULT_DB_ALIAS:
        return
    if signals.merge_in_progress():
        if (saved := _deferred.get()) is not None:
            for schema in registrations_of(sender):
                saved[schema].add(index.key_of(schema, instance))
        return
    for schema in registrations_of(sender):
        key = index.key_of(schema, instance)
        save = _Save(schema, key, kwargs["created"], kwargs["update_fields"])
        try:
            if not ((kept := _kept.get(schema)) and save.index(kept)):
                keep(config := MatchConfig(schema))
                save.index(config, just_read=True)
        except Refused:
            # Rules that name a missing field stop scans and checks, but never a save.
            save.note_edit()


class _Save:
    """One save of a record. `fields` are its `update_fields`."""

    def __init__(
        self, schema: Schema, key: str, created: bool, fields: Collection[str] | None
    ) -> None:
        self.schema, self.key, self.fields = schema, key, fields
        #: Whether the queue's search has yet to be told of it.
        self._is_unnoted = not created and self._writes(lambda: search_text.copied_columns(schema))

    def index(self, config: MatchConfig, *, just_read: bool = False) -> bool:
        """Index the record, unless its entry is current. Return False if the config is outdated."""
        reader = MatchRecords(config)
        if not (found := self._read(reader)):
            return True
        rows, (entries, stored, *_) = found
        sources = Sources.parse(stored)
        if not (just_read or config.agrees_with(sources)):
            return False
        is_off = sources.on_save == MatchSetup.OnSave.OFF or not config.rules.field_names
        if is_off or not self._writes(lambda: _matched_attributes(config)):
            return True
        old, digest = match_keys.parse_entries(entries), reader.digests(rows, scanned=False).item()
        if digest not in old and reader.digests(rows).item() not in old:
            (values,) = index.key_values(config, RecordTable(config.rules, rows.values()))
            match_keys.replace(self.schema, next(iter(rows)), old, digest, values)
        return True

    def note_edit(self) -> None:
        if self._is_unnoted:
            search_text.note_edits(self.schema, [self.key])
            self._is_unnoted = False

    def _read(self, reader: MatchRecords) -> tuple[dict[str, Any], tuple[Any, ...]] | None:
        """Make the one query. On PostgreSQL it notes the edit too; SQLite asks whether it must."""
        more: list[Any] = [match_keys.entries_as_text(self.schema, self.key)]
        more.append(reader.config.sources_as_text())
        notes = self._is_unnoted and connection.vendor == "postgresql"
        if asks := self._is_unnoted and not notes:
            more.append(search_text.is_copied(self.schema, self.key))
        with connection.execute_wrapper(self._with_note) if notes else nullcontext():
            found = reader.read_one(self.key, *more)
        if asks and found and found[1][-1]:
            self.note_edit()
        return found

    def _with_note(self, execute: Callable[..., Any], select: str, values: Any, *more: Any) -> Any:
        if self._is_unnoted and MatchSetup._meta.db_table in select:
            insert, own = search_text.note_edits_sql(self.schema, [self.key])
            select, values = f"WITH noted AS ({insert}) {select}", (*own, *values)
            self._is_unnoted = False
        return execute(select, values, *more)

    def _writes(self, attributes: Callable[[], Collection[str]]) -> bool:
        """Whether the save may have written to any of these attributes."""
        if self.fields is None:
            return True
        return not {*self.fields, *(f"{name}_id" for name in self.fields)}.isdisjoint(attributes())


def _matched_attributes(config: MatchConfig) -> set[str]:
    """Return the attributes on which a record's match keys depend."""
    columns = [config.columns[name] for name in config.rules.field_names]
    columns += [source for column in config.derived_in_use for source in column.inputs]
    names = {name for column in columns for name in (column.name, column.source)}
    names |= {column.link.attname for column in columns if isinstance(column, LinkedColumn)}
    scope = (config.schema.scope or "").partition("__")[0]
    return names | {scope, f"{scope}_id", config.schema.json_name or ""}


def _remove_erased(sender: type[Model], keys: list[str], **kwargs: Any) -> None:
    match_keys.remove(get_schema(sender), "key", keys)
