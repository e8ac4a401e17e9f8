"""Postponing the deletion of files that a record or a live snapshot names.

We never decide to delete a file. If the host's code asks to, as django-cleanup does for a loser,
the request is noted, and carried out once no undo can need the file and no record names it.
"""

import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, wraps
from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist, SuspiciousFileOperation
from django.core.files.storage import FileSystemStorage
from django.db import DEFAULT_DB_ALIAS, models, router, transaction
from django.db.models import Q, QuerySet
from django.db.models.fields.files import FieldFile

from crm_merge.errors import log_failure
from crm_merge.models.journal import KeptFile
from crm_merge.registry import schemas
from crm_merge.schema.relations import relations_of
from crm_merge.schema.tables import Row, Table, table_of
from crm_merge.storage import reads, sql
from crm_merge.storage.chunking import chunks

logger = logging.getLogger(__name__)

#: A file field, and the name of a file in its storage.
File = tuple[Any, str]

# Weak, so that a guard ends with its commit callback, which a rollback throws away.
_guards: "weakref.WeakSet[_Guard]" = weakref.WeakSet()
_guards_lock = threading.Lock()


@cache
def file_fields(table: Table) -> list[Any]:
    return [field for field in table.fields.values() if isinstance(field, models.FileField)]


def named_in(table: Table, rows: Iterable[Row]) -> set[File]:
    """The files that these whole or partial rows name."""
    fields = file_fields(table)
    if not fields:
        return set()
    return {(f, str(name)) for row in rows for f in fields if (name := row.get(f.attname))}


def keep(files_by_merge: Iterable[tuple[int, set[File]]]) -> None:
    """Note the files that each merge's snapshot names."""
    rows = [
        (merge_id, f"{field.model._meta.label_lower}.{field.name}", name, False)
        for merge_id, files in files_by_merge
        for field, name in files
    ]
    sql.insert_rows(KeptFile, ("merge_id", "field", "name", "delete_requested"), rows)


@contextmanager
def guarded(files: set[File]) -> Iterator[None]:
    """Let no code delete these files, in this block or in a commit callback that it adds."""
    if not files:
        yield
        return
    guard = _Guard(files)
    try:
        yield
    except BaseException:
        guard.close()
        raise
    guard.note_requests()
    transaction.on_commit(guard.finish, using=DEFAULT_DB_ALIAS, robust=True)


class _Guard:
    """A storage's `delete()` is intercepted. A local file, which `os.remove()` can reach too, gets
    a hard link instead, from which it is put back."""

    def __init__(self, files: set[File]) -> None:
        self.names = {name for _field, name in files}
        self.requested: set[str] = set()
        self._spares: dict[tuple[str, str], str] = {}
        self._folders: dict[str, str] = {}
        self._tidy = weakref.finalize(self, _remove_folders, self._folders)
        for field, name in files:
            if isinstance(field.storage, FileSystemStorage):
                self._link(field.storage, name)
            else:
                _intercept_storage(field.storage.__class__)
        with _guards_lock:
            _guards.add(self)

    def _link(self, storage: FileSystemStorage, name: str) -> None:
        # A name that leads nowhere, or a folder that nobody can write to, needs no guard.
        with suppress(OSError, SuspiciousFileOperation):
            path, root = storage.path(name), str(storage.location)
            if not os.path.isfile(path):
                return
            if root not in self._folders:
                self._folders[root] = tempfile.mkdtemp(prefix=".crm-merge-", dir=root)
            spare = os.path.join(self._folders[root], str(len(self._spares)))
            if (name, path) not in self._spares:
                _link_or_copy(path, spare)
                self._spares[name, path] = spare

    def _put_back(self) -> None:
        for (name, path), spare in self._spares.items():
            if not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                _link_or_copy(spare, path)
                self.requested.add(name)

    def note_requests(self) -> None:
        self._put_back()
        for names in chunks(self.requested):
            _kept().filter(name__in=names).update(delete_requested=True)
        self.requested.clear()

    def finish(self) -> None:
        self.note_requests()
        self.close()

    def close(self) -> None:
        self._put_back()
        self._spares.clear()
        self._tidy()
        with _guards_lock:
            _guards.discard(self)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _remove_folders(folders: dict[str, str]) -> None:
    for folder in folders.values():
        shutil.rmtree(folder, ignore_errors=True)


def _is_guarded(name: str) -> bool:
    """Whether a merge or an undo is guarding the file. If so, it notes the request."""
    with _guards_lock:
        guards = [guard for guard in _guards if name in guard.names]
    for guard in guards:
        guard.requested.add(name)
    return bool(guards)


def _intercept_storage(storage_class: Any) -> None:
    delete = storage_class.delete
    if getattr(delete, "keeps_files", False):
        return

    @wraps(delete)
    def guarded_delete(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return None if _is_guarded(name) else delete(self, name, *args, **kwargs)

    guarded_delete.keeps_files = True  # type: ignore[attr-defined]
    storage_class.delete = guarded_delete


def install() -> None:
    """Make `FieldFile.delete()` clear the field but leave the file, while an undo may need it."""
    delete = FieldFile.delete
    if getattr(delete, "keeps_files", False):
        return

    @wraps(delete)
    def guarded_delete(self: Any, *args: Any, **kwargs: Any) -> None:
        if not (
            self.name and self.field in _merged_fields(*schemas()) and _postpone_delete(self.name)
        ):
            return delete(self, *args, **kwargs)
        storage, self.storage = self.storage, SimpleNamespace(delete=lambda name: None)
        try:
            return delete(self, *args, **kwargs)
        finally:
            self.storage = storage

    guarded_delete.keeps_files = True  # type: ignore[attr-defined]
    FieldFile.delete = guarded_delete  # type: ignore[method-assign]


def _postpone_delete(name: str) -> bool:
    return _is_guarded(name) or bool(_kept().filter(name=name).update(delete_requested=True))


@cache
def _merged_fields(*registered: Any) -> set[Any]:
    """The file fields of the registered models, and of all that point at them at any depth."""
    waiting = [schema.table for schema in registered]
    seen = set(waiting)
    while waiting:
        found = {relation.table for relation in relations_of(waiting.pop())} - seen
        seen |= found
        waiting += found
    return {field for table in seen for field in file_fields(table)}


def _kept() -> QuerySet[KeptFile]:
    return KeptFile.objects.using(DEFAULT_DB_ALIAS)


def release() -> None:
    """Once this transaction commits, release the files of undone, expired and erased merges."""
    if _merged_fields(*schemas()):
        transaction.on_commit(_release, using=DEFAULT_DB_ALIAS, robust=True)


def _release() -> None:
    done = Q(merge__snapshot="") | Q(merge__undone_at__isnull=False)
    for rows in chunks(list(_kept().filter(done))):
        requested = {row.name for row in rows if row.delete_requested}
        # Another merge that needs the file inherits the request.
        needed = _kept().exclude(done).filter(name__in=requested)
        needed.update(delete_requested=True)
        unused = requested - set(needed.values_list("name", flat=True)) - _in_use(requested)
        failed = _delete([row for row in rows if row.name in unused and row.delete_requested])
        _kept().filter(pk__in=[row.pk for row in rows if row.name not in failed]).delete()


def _in_use(names: set[str]) -> set[str]:
    """Return the files that any row of any model names."""
    found: set[str] = set()
    for model in apps.get_models() if names else ():
        table = table_of(model)
        ours = model._meta.managed and router.db_for_write(model) == DEFAULT_DB_ALIAS
        for field in file_fields(table) if ours and not model._meta.proxy else ():
            query = table.query().values_list(field.attname, flat=True)
            found.update(reads.where_in(query, field.attname, names))
    return found


def _delete(rows: Sequence[KeptFile]) -> set[str]:
    """Delete the files. Returns the names of those that the next sweep must try again."""
    names: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        names[row.field].add(row.name)
    failed = set()
    for label, own in names.items():
        model, _dot, field_name = label.rpartition(".")
        try:
            field: Any = apps.get_model(model)._meta.get_field(field_name)
        except (LookupError, FieldDoesNotExist):
            continue  # The field has gone, so nothing tells where its files are.
        for name in own:
            try:
                field.storage.delete(name)
            except Exception as error:
                log_failure(logger, f"A file of {label} could not be deleted", error)
                failed.add(name)
    return failed
