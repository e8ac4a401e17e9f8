"""The copy of their records' text that the live sets of a large queue keep, to be searched quickly.

A set's copy is in its own row, so the UPDATE that decides the set or changes its members also
empties it. An edit of a record adds a `SetEdit`, and `prepare()` copies such sets again before
each search. Writes that send no signal are found by a scan, by the sweep, or by `correct()`.
"""

from collections.abc import Collection, Iterable
from functools import cache, partial
from hashlib import sha256
from typing import Any

from django.db import connection
from django.db.models import Exists, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast

from crm_merge import record_names
from crm_merge.jobs import dispatch
from crm_merge.libraries.choices import holds_several
from crm_merge.models import DuplicateSet, Member, SearchSetup, SetEdit
from crm_merge.registry import schemas
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.sets.facets import FACET_NAMES, facets, sort_labels, sort_path, sort_text
from crm_merge.storage import reads, sql, text_search
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically

#: A queue with no more live sets than this keeps no copies. Its records are quick to read.
SMALL_QUEUE = 1000
_SETS_PER_SWEEP = 2000
_COLUMNS = DuplicateSet.SEARCH_COLUMNS
NO_COPY: dict[str, Any] = dict.fromkeys(_COLUMNS)


def copied_facets(schema: Schema) -> dict[str, Column]:
    return {name: column for name, column in facets(schema).items() if not column.role.encrypted}


def copied_columns(schema: Schema) -> frozenset[str]:
    """Return the attribute names of the fields after whose edit `note_edits()` must be called."""
    fields: list[Any] = [column.field for column in copied_facets(schema).values()]
    return frozenset(f.attname for f in (*record_names.searched_fields(schema.model), *fields))


def has_words(text: str) -> Q:
    """Return a filter for the sets whose copy has a record with every word."""
    terms = text_search.terms(text)
    others = text_search.has_substrings("other_texts", terms)
    if len(terms) > 1:
        others &= Q(size=2) | text_search.has_line_with("other_texts", terms)
    return text_search.has_substrings("first_text", terms) | others


def has_text(facet: str, text: str) -> Q:
    """Return a filter for the sets whose copy has an owner or source that contains the text."""
    return text_search.has_any(f"{facet}_values", text_search.Term(text).substrings)


def has_value(facet: str, values: Collection[str]) -> Q:
    """Like `has_text()`, for the codes of choices or the keys of linked records."""
    return text_search.has_any_line(f"{facet}_values", values)


def linked_values(column: Column, rows: QuerySet[Any]) -> QuerySet[Any, str]:
    """Return the text that a copy has for a link to each of these rows."""
    field: Any = column.field
    target = field.target_field.attname
    return rows.exclude(**{target: None}).values_list(Cast(target, TextField()), flat=True)


def is_copied(schema: Schema, key: str) -> Q:
    """Return a condition that tells whether `note_edits()` has anything to do for a record."""
    member = Member.objects.filter(content_type=schema.content_type, live=True, key=key)
    return Q(Exists(_setup(schema)), Exists(member))


def note_edits(schema: Schema, keys: Iterable[str]) -> None:
    """Have the sets of these records copied again before the next search. It takes no lock."""
    for chunk in chunks(keys):
        with connection.cursor() as cursor:
            cursor.execute(*note_edits_sql(schema, chunk))


def note_edits_sql(schema: Schema, keys: Collection[str]) -> tuple[str, list[Any]]:
    edits, members, setups = (model._meta.db_table for model in (SetEdit, Member, SearchSetup))
    statement = (
        f"INSERT INTO {edits} (content_type_id, set_id) "
        f"SELECT content_type_id, duplicate_set_id FROM {members} WHERE content_type_id = %s "
        f'AND live AND "key" IN ({", ".join(["%s"] * len(keys))}) '
        f"AND EXISTS (SELECT 1 FROM {setups} WHERE content_type_id = %s)"
    )
    return statement, [schema.content_type.pk, *keys, schema.content_type.pk]


def forget_links_to(schema: Schema, keys: Collection[str]) -> None:
    """Empty the copies whose owner or source is one of these merged, restored or erased records."""
    for other in schemas():
        for name, column in copied_facets(other).items():
            field: Any = column.field
            if column.kind != "link" or not _share_rows(field.related_model, schema):
                continue
            target, sets = field.target_field, _copied(other)
            if not target.primary_key:
                sets.update(**NO_COPY)  # The values that were linked to may be gone.
                continue
            for chunk in chunks(keys):
                values = [str(target.get_db_prep_value(key, connection)) for key in chunk]
                sets.filter(has_value(name, values)).update(**NO_COPY)


def _share_rows(model: Any, schema: Schema) -> bool:
    return table_of(model).lineage[0].concrete is schema.table.lineage[0].concrete


def prepare(schema: Schema, most: int | None = None) -> bool:
    """Copy the edited sets, and all new ones or the `most`. Returns whether copies are kept."""
    digest, stored = _digest(schema), _setup(schema).values_list("fields_digest", flat=True).first()
    if stored is None and is_small(schema):
        return False
    if stored != digest:
        atomically(partial(_start, schema, digest))
    edits = SetEdit.objects.filter(content_type=schema.content_type)
    for chunk in chunks(list(edits.values_list("pk", "set_id"))):
        atomically(partial(_copy, schema, _live(schema), {set_id for _pk, set_id in chunk}))
        atomically(partial(sql.delete, table_of(SetEdit), [pk for pk, _set_id in chunk]))
    new = _not_copied(schema)
    for ids in chunks(sorted(new.values_list("pk", flat=True)[:most])):
        atomically(partial(_copy, schema, new, ids))
    return True


def correct(schema: Schema, set_ids: Iterable[int]) -> bool:
    """Compare these sets' copies with their records. Returns whether any had to be made again."""
    corrected, copies = False, DuplicateSet.objects.values_list("pk", *_COLUMNS)
    for chunk in chunks(set_ids):
        stored = {r[0]: r[1:] for r in reads.where_in(copies, "pk", chunk) if r[1] is not None}
        if stale := [pk for pk, copy in _read(schema, stored).items() if copy != stored[pk]]:
            atomically(partial(_copy, schema, _live(schema), stale))
            corrected = True
    return corrected


def refresh(schema: Schema) -> None:
    """Compare every copy with its records, at the end of a scan. New sets are left to the sweep."""
    if _setup(schema).filter(fields_digest=_digest(schema)).exists():
        correct(schema, sorted(_copied(schema).values_list("pk", flat=True)))


def refresh_some(schema: Schema) -> None:
    """Copy the new and edited sets, and compare the next of the others. The sweep calls this."""
    if is_small(schema):
        if _setup(schema).exists():
            atomically(partial(_stop, schema))
        return
    # Without a worker, a command or a request is waiting for the sweep.
    in_worker = dispatch.expects_worker() and dispatch.reaches_other_processes()
    if prepare(schema, None if in_worker else _SETS_PER_SWEEP) and not _not_copied(schema).exists():
        last = _setup(schema).values_list("checked_to", flat=True).first() or 0
        following = _live(schema).filter(pk__gt=last).order_by("pk").values_list("pk", flat=True)
        ids = list(following[:_SETS_PER_SWEEP])
        correct(schema, ids)
        _setup(schema).update(checked_to=ids[-1] if len(ids) == _SETS_PER_SWEEP else 0)


def _start(schema: Schema, digest: str) -> None:
    """Drop any copies of other fields. One of those may have been made a secret since."""
    setups = SearchSetup.objects.select_for_update()
    setup, _created = setups.get_or_create(content_type=schema.content_type)
    if setup.fields_digest != digest:
        _copied(schema).update(**NO_COPY)
        _setup(schema).update(fields_digest=digest)


def _stop(schema: Schema) -> None:
    _setup(schema).delete()
    SetEdit.objects.filter(content_type=schema.content_type).delete()
    _copied(schema).update(**NO_COPY)


def _setup(schema: Schema) -> QuerySet[SearchSetup]:
    return SearchSetup.objects.filter(content_type=schema.content_type)


def _live(schema: Schema) -> QuerySet[DuplicateSet]:
    return DuplicateSet.objects.filter(
        content_type=schema.content_type, state__in=DuplicateSet.LIVE
    )


def _copied(schema: Schema) -> QuerySet[DuplicateSet]:
    return _live(schema).filter(first_text__isnull=False)


def _not_copied(schema: Schema) -> QuerySet[DuplicateSet]:
    return _live(schema).filter(first_text__isnull=True)


def is_small(schema: Schema, times: int = 1) -> bool:
    """Whether the queue has no more live sets than `times` that of a small one."""
    return not _live(schema)[times * SMALL_QUEUE :].exists()


def _digest(schema: Schema) -> str:
    own = [(n, c.kind, sort_path(c), sort_labels(c)) for n, c in copied_facets(schema).items()]
    searched = [field.name for field in record_names.searched_fields(schema.model)]
    return sha256(repr((searched, own)).encode()).hexdigest()


def _copy(schema: Schema, among: QuerySet[DuplicateSet], set_ids: Iterable[int]) -> None:
    """The sets are locked before they are read, so no copy outlives a decision or an erasure."""
    query = among.select_for_update().order_by("pk").values_list("pk", flat=True)
    copies = _read(schema, list(reads.where_in(query, "pk", sorted(set_ids))))
    sql.update_rows(DuplicateSet, _COLUMNS, [(*copy, pk) for pk, copy in copies.items()])


def _read(schema: Schema, set_ids: Collection[int]) -> dict[int, tuple[Any, ...]]:
    """Return the values for each set's `SEARCH_COLUMNS`, from its records as they are."""
    table, own = schema.table, copied_facets(schema)
    members = Member.objects.order_by("pk").values_list("key", "duplicate_set_id")
    set_of = {table.pk(key): pk for key, pk in reads.where_in(members, "duplicate_set", set_ids)}
    names = [field.name for field in record_names.searched_fields(schema.model)]
    read: list[Any] = [text_search.joined(names) if names else Value("")]
    for column in own.values():
        read += [Cast(column.source, TextField()), sort_text(column)]
    query = table.query().values_list("pk", *read)
    found = {row[0]: row[1:] for row in reads.where_in(query, "pk", set_of)}
    rows: dict[int, list[Any]] = {pk: [] for pk in set_ids}
    for pk, set_id in set_of.items():
        if pk in found:
            rows[set_id].append(found[pk])
    places = {name: 1 + 2 * at for at, name in enumerate(own)}
    # Many sets have the same owners.
    copies, facet = {}, cache(lambda name, pairs: _facet(own[name], pairs))
    for set_id, records in rows.items():
        first, *others = [text_search.searchable(row[0]) for row in records] or [""]
        copy: list[Any] = [first, "\n".join(others)]
        for name in FACET_NAMES:
            at = places.get(name)
            copy += facet(name, frozenset(r[at : at + 2] for r in records)) if at else (None, None)
        copies[set_id] = tuple(copy)
    return copies


def _facet(column: Column, pairs: frozenset[tuple[Any, Any]]) -> tuple[str, str | None]:
    """Return a set's values, each between line breaks, and the text that it is sorted by."""
    values = {value for value, _order in pairs if value}
    if column.kind == "text":
        values = set(map(text_search.one_line, values))
    elif holds_several(column.field):
        values = {code for value in values for code in value.split(",")}
    orders = [(text_search.one_line(order), order) for _value, order in pairs if order]
    return "\n".join(["", *sorted(values), ""]), min(orders)[1] if orders else None
