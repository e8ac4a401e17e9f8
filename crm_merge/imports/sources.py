"""Working out which source a file is from, and remembering each source's mapping."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from crm_merge import access
from crm_merge.imports import known_rows
from crm_merge.imports.columns import without_float
from crm_merge.imports.identity import content_digest, key_words
from crm_merge.imports.mapping import ColumnMap
from crm_merge.imports.readers.sheets import Row
from crm_merge.imports.readers.table import HEAD_ROWS, FileTable, plain
from crm_merge.imports.results import SKIP, ImportRefused, Options, Problems
from crm_merge.imports.source_ids import is_global
from crm_merge.imports.target import Target
from crm_merge.models import ImportedFile, ImportedRow, Source, SourceMapping
from crm_merge.storage import journal, reads

MAX_NAME = 255
# What a browser or a file manager adds to the name of a second copy.
_COPY = re.compile(r"( ?\(\d+\)| - copy| copy( \d+)?)+$", re.IGNORECASE)
_WHO = ("first_name", "last_name", "full_name", "email", "company", "website")


@dataclass(frozen=True, slots=True)
class ChosenSource:
    #: Unsaved if it is new.
    source: Source
    #: Why, as the end of a sentence.
    reason: str


def named(name: str) -> Source:
    """Return the source of this name in any letter case, or else a new, unsaved one."""
    key = Source.key_for(name)
    return Source.objects.filter(key=key).first() or Source(name=name.strip(), key=key)


def owners_for(target: Target, user: access.User) -> list[str]:
    """Return whose mappings a user imports with, the one for a new mapping first.

    A tenant has its own. A user who sees no scope yet, or several, has one of their own.
    """
    schema = target.schema
    if not (target.scope_name and access.is_limited(schema, user)) or user.is_superuser:
        return [""]
    scope = only_scope(target, user)
    return [*(f"scope {reads.scope_text(one)}" for one in scope), f"user {user.pk}"]


def only_scope(target: Target, user: access.User) -> list[Any]:
    """Return a list of the one scope that a user's records are in, or else an empty list."""
    visible = access.visible_records(target.schema, user).order_by()
    column = target.stored[target.scope_name].source
    scopes = list(visible.values_list(column, flat=True).distinct()[:2])
    return scopes if len(scopes) == 1 else []


def mappings(target: Target, owners: Sequence[str]) -> dict[int, SourceMapping]:
    """Return each source's remembered mapping for the model, by the source's id."""
    stored = SourceMapping.objects.filter(content_type=target.schema.content_type, owner__in=owners)
    return {one.source_id: one for one in sorted(stored, key=lambda m: -owners.index(m.owner))}


def remember(file: ImportedFile, targets: Mapping[str, str]) -> None:
    SourceMapping.objects.update_or_create(
        source_id=file.source_id,
        content_type_id=file.content_type_id,
        owner=file.mapping_owner,
        defaults={"targets": targets},
    )


def is_someone_else(target: Target, before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether two versions of a row have different names and emails."""
    names = target.named(*_WHO) or [n for n, c in target.stored.items() if c.kind == "text"]
    pairs = [(before.get(name), now.get(name)) for name in names if name != target.id_name]
    texts = [(a, b) for a, b in pairs if isinstance(a, str) and isinstance(b, str)]
    return len(texts) > 1 and all(a.lower() != b.lower() for a, b in texts)


def choose(
    table: FileTable,
    usual: ColumnMap,
    file: ImportedFile,
    options: Options,
    user: access.User,
    owners: Sequence[str],
) -> ChosenSource:
    """Choose the file's source. `usual` is its mapping without any source's."""
    if len(options.source) > MAX_NAME:
        raise ImportRefused(f"A source's name can have at most {MAX_NAME} characters.")
    if options.source.strip():
        return ChosenSource(named(options.source), "it was given")
    imported = ImportedFile.objects.filter(content_type=file.content_type_id, undone_at=None)
    earlier = list(imported.select_related("source").defer("row_ranges").order_by("-pk"))
    own = [one for one in earlier if one.mapping_owner in owners]
    if same := [one for one in own if one.digest == file.digest]:
        return ChosenSource(same[-1].source, "the same file was imported before")
    if earlier and (
        source := _by_ids(table, usual, earlier, user) or _by_merged_rows(table, usual, own, user)
    ):
        return ChosenSource(source, "it has rows of this file")
    if usual.product:
        return ChosenSource(named(usual.product), "the file has that product's columns")
    if source := _by_headers(usual, file.name, own, owners):
        return ChosenSource(source, "its files have the same columns")
    source = named(_stem(file.name) or file.name)
    source.is_file_name |= source.pk is None
    return ChosenSource(source, "that is the file's name")


def _stem(name: str) -> str:
    return _COPY.sub("", PurePath(name[:-3] if name.lower().endswith(".gz") else name).stem).strip()


def _by_headers(
    usual: ColumnMap, name: str, earlier: Sequence[ImportedFile], owners: Sequence[str]
) -> Source | None:
    """The one source with these headers and either a like file name or a mapping for them."""
    headers, mapped = set(map(plain, usual.headers)) - {""}, mappings(usual.target, owners)
    letters = re.sub(r"[\W\d_]", "", _stem(name).casefold())
    found = {
        one.source
        for one in earlier
        if {plain(header) for header, _name in one.columns} - {""} == headers
        if (one.source_id in mapped and mapped[one.source_id].targets)
        or (_is_dated(name) and letters == re.sub(r"[\W\d_]", "", _stem(one.name).casefold()))
    }
    return found.pop() if len(found) == 1 else None


def _is_dated(name: str) -> bool:
    return bool(re.search(r"20\d\d", name))


def _by_ids(
    table: FileTable, usual: ColumnMap, earlier: Sequence[ImportedFile], user: access.User
) -> Source | None:
    """The source in which the file's ids are the same people. A file's new rows may come first."""
    target, words = usual.target, key_words(usual)
    id_headers = {plain(h) for one in earlier for h, name in one.columns if name == target.id_name}
    places = [c.index for c in usual.columns if c.is_id or plain(c.header) in id_headers]
    for rows in _samples(table):
        by_key = {without_float(cells[at]): cells for _line, cells in rows for at in places}
        by_key |= {f"#{content_digest(words, cells)}-1": cells for _line, cells in rows}
        found = known_rows.with_keys(target.schema, by_key.keys() - {""})
        keys = {row.pk: key for key, same in found.items() for row in same}
        stored = list(reads.where_in(ImportedRow.objects.all(), "pk", keys))
        if access.is_limited(target.schema, user):
            current = known_rows.current_records(target.schema, stored)
            visible = current.keys() - known_rows.hidden_among(user, current)
            stored = [row for row in stored if row.pk in visible]
        votes: Counter[int] = Counter()
        for row in stored:
            votes[row.source_id] += _likeness(target, row, by_key[keys[row.pk]])
        if votes and max(votes.values()) > 0:
            return Source.objects.get(pk=max(votes, key=lambda pk: (votes[pk], pk)))
    return None


def _by_merged_rows(
    table: FileTable, usual: ColumnMap, earlier: Sequence[ImportedFile], user: access.User
) -> Source | None:
    """For a file without ids: the one source with its columns whose merged records it names."""
    target, headers = usual.target, set(map(plain, usual.headers))
    alike = {f.source_id for f in earlier if headers >= {plain(h) for h, _name in f.columns}}
    if not alike or any(column.is_id for column in usual.columns):
        return None
    survivors = journal.merged_away(target.schema).values("merge__living_key")
    rows = known_rows.rows(target.schema).filter(
        source__in=alike, key__startswith="#", record_key__in=survivors
    )
    texts = [" ".join(cells).casefold() for _line, cells in table.head]
    names, found = target.named(*_WHO, "phone", "mobile"), {}
    for row in rows.order_by("-pk")[:HEAD_ROWS]:
        known = [v.casefold() for name in names if isinstance(v := row.values.get(name), str)]
        # A name alone could be a namesake's, and a merge may have replaced one of the values.
        if any(sum(value in text for value in known) >= max(3, len(known) - 1) for text in texts):
            found[target.table.pk(row.record_key)] = row.source_id
    hidden = access.unseen(target.schema, user, set(found))
    ids = {source_id for pk, source_id in found.items() if pk not in hidden}
    return Source.objects.get(pk=ids.pop()) if len(ids) == 1 else None


def _samples(table: FileTable) -> Iterator[Sequence[Row]]:
    yield table.head
    if len(table.head) >= HEAD_ROWS or len(table.headers) > HEAD_ROWS:
        yield from (rows[-10:] for rows in table.batches(Problems(SKIP), []))


def _likeness(target: Target, row: ImportedRow, cells: Sequence[str]) -> int:
    """Return 1 if a stored row is the same person as these cells, -1 if not, and 0 if unknown."""
    if row.key.startswith("#") or is_global(row.key):
        return 1
    names = [name for name in target.named(*_WHO) if name in row.values] or [
        name for name, column in target.stored.items() if column.kind == "text"
    ]
    known = [v for name in names if isinstance(v := row.values.get(name), str) and v != row.key]
    if not known:
        return 1 if "@" in row.key else 0
    text = f" {' '.join(cells).casefold()} "
    same = [value for value in known if f" {value.casefold()} " in text]
    return 1 if 2 * len(same) > len(known) or any("@" in value for value in same) else -1
