"""The match index: updating it when a record is saved, and looking up candidates in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.db.models import Model
from django.db.models.signals import post_save

from crm_merge import signals
from crm_merge.errors import Refused
from crm_merge.matching import encrypted_fields
from crm_merge.matching.columns import LinkedColumn
from crm_merge.matching.config import MatchConfig, Sources
from crm_merge.matching.records import MatchRecords
from crm_merge.models import MatchSetup
from crm_merge.registry import get_schema, registrations_of
from crm_merge.schema.schema import Schema
from crm_merge.storage import match_keys, model_code, reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.match_keys import Integers
from merge_rules.matching import MAX_BLOCK, RecordTable, stored_keys

#: The config that this process last used for each model. Every save checks that it still holds.
_kept: dict[Schema, MatchConfig] = {}


def key_values(config: MatchConfig, table: RecordTable) -> Integers:
    """Return a row of match keys for each record. Two models never get the same key."""
    values = stored_keys(table)
    np.bitwise_xor(values, config.schema.content_type.pk, out=values, where=values != 0)
    return encrypted_fields.keyed(values) if config.reads_encrypted else values


def neighbours(schema: Schema, values: Integers) -> Counter[str]:
    """Return the records indexed under any of these match keys. Rarer keys count for more."""
    closeness: dict[str, float] = defaultdict(float)
    for chunk in chunks(np.unique(values[values != 0]).tolist(), 5000):
        found = match_keys.holders(schema, chunk, MAX_BLOCK)
        sizes = Counter(value for value, _key in found)
        for value, key in found:
            closeness[key] += 1 / sizes[value]
    return Counter(closeness)


def index_records(config: MatchConfig, keys: Iterable[str]) -> None:
    """Index stored records, so that the check on save finds them before the next scan."""
    schema, reader = config.schema, MatchRecords(config)
    if not (rows := reader.read(keys)):
        return
    indexed: dict[str, set[int]] = defaultdict(set)
    entries = match_keys.entries(schema).values_list("key", "digest")
    for key, digest in reads.where_in(entries, "key", rows):
        indexed[key].add(digest)
    digests = reader.digests(rows, scanned=False).tolist(), reader.digests(rows).tolist()
    pairs = zip(rows.items(), *digests, strict=True)
    if changed := {key: row for (key, row), *own in pairs if indexed[key].isdisjoint(own)}:
        values = key_values(config, RecordTable(config.rules, changed.values()))
        # A save of the same values may have got there first.
        with suppress(IntegrityError), transaction.atomic():
            match_keys.remove(schema, "digest", [d for key in changed for d in indexed[key]])
            match_keys.add(schema, list(changed), reader.digests(changed, scanned=False), values)


@model_code.skipped_in_bulk
def _index_saved_record(
    sender: type[Model], instance: Model, raw: bool, using: str, **kwargs: Any
) -> None:
    if raw or using != DEFAULT_DB_ALIAS or signals.merge_in_progress():
        return
    for schema in registrations_of(sender):
        key, saved = key_of(schema, instance), kwargs["update_fields"]
        # Rules that name a missing field stop scans and checks, with a message, but never a save.
        with suppress(Refused):
            if not ((kept := _kept.get(schema)) and _index_if_changed(kept, key, saved)):
                keep_for_saves(config := MatchConfig(schema))
                _index_if_changed(config, key, saved, just_read=True)


def keep_for_saves(config: MatchConfig) -> None:
    """Have saves use this freshly read config for as long as the stored rules agree with it."""
    config.keys_digest  # noqa: B018 - Compiles the rules, or raises Refused.
    _kept[config.schema] = config


def _index_if_changed(
    config: MatchConfig, key: str, saved: Iterable[str] | None, *, just_read: bool = False
) -> bool:
    """Index a saved record, unless its entry is current. Return False if the config is outdated.

    One query reads the record, its entries and what the config was made from.
    """
    schema, reader = config.schema, MatchRecords(config)
    found = reader.read_one(key, match_keys.entries_as_text(schema, key), config.sources_as_text())
    if found is None:
        return True
    rows, (entries, sources_text) = found
    sources = Sources.parse(sources_text)
    if not (just_read or config.agrees_with(sources)):
        return False
    if sources.on_save == MatchSetup.OnSave.OFF or not _affects_keys(config, saved):
        return True
    old, digest = match_keys.parse_entries(entries), reader.digests(rows, scanned=False).item()
    if digest not in old and reader.digests(rows).item() not in old:
        (values,) = key_values(config, RecordTable(config.rules, rows.values()))
        match_keys.replace(schema, next(iter(rows)), old, digest, values)
    return True


def key_of(schema: Schema, record: Model) -> str:
    """Return a record's text key. An instance of a child model may have another key of its own."""
    table = schema.table
    return table.key(table.pk_of({name: getattr(record, name) for name in table.pk_names}))


def _affects_keys(config: MatchConfig, saved: Iterable[str] | None) -> bool:
    """Whether a save of these `update_fields` can change the record's match keys."""
    columns = [config.columns[name] for name in config.rules.field_names]
    columns += [source for column in config.derived_in_use for source in column.inputs]
    names = {name for column in columns for name in (column.name, column.source)}
    links = [column.link for column in columns if isinstance(column, LinkedColumn)]
    names |= {name for link in links for name in (link.name, link.attname)}
    scope = (config.schema.scope or "").partition("__")[0]
    names |= {scope, f"{scope}_id", config.schema.json_name or ""}
    return bool(columns) and (saved is None or not names.isdisjoint(saved))


def note_bulk_write(sender: type[Model], **kwargs: Any) -> None:
    """Have the check on save search a model's whole table until the next scan."""
    rows = MatchSetup.objects.filter(content_type=get_schema(sender).content_type)

    def note() -> None:
        rows.filter(written_in_bulk=False).update(written_in_bulk=True)

    # After the commit, so that no long transaction holds the row, and no scan misses the write.
    transaction.on_commit(note, robust=True)


def _remove_erased(sender: type[Model], keys: list[str], **kwargs: Any) -> None:
    match_keys.remove(get_schema(sender), "key", keys)


def install(schema: Schema, **kwargs: Any) -> None:
    for model in {schema.model, *apps.get_models()}:
        if issubclass(model, schema.table.concrete):
            post_save.connect(_index_saved_record, sender=model)
    signals.post_erase.connect(_remove_erased, sender=schema.model)
