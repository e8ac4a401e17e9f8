"""Importing a file into any registered model, previewing that, and undoing it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.actions.rules import free_name, save_rules
from crm_merge.imports import proposed_rules, sources, undo
from crm_merge.imports.importer import FileImport
from crm_merge.imports.mapping import column_map_class
from crm_merge.imports.opening import OpenedFile, may_import, open_file
from crm_merge.imports.results import ImportSummary, Options
from crm_merge.imports.target import Target
from crm_merge.imports.undo import ImportUndoResult
from crm_merge.jobs.runner import Progress
from crm_merge.logs import log_done, who
from crm_merge.models import ImportedFile
from crm_merge.registry import get_schema, schemas
from crm_merge.rules.documents import choose_rules
from crm_merge.storage.transactions import atomically

logger = logging.getLogger(__name__)

File = str | Path | IO[bytes]


def import_file(
    file: File,
    model: type[Model] | None = None,
    *,
    options: Options | None = None,
    name: str = "",
    user: access.User = None,
    progress: Progress | None = None,
) -> ImportSummary:
    """Add a file's new rows and apply its changed cells, or raise ImportRefused and store nothing.

    Without a model, the file's columns choose one, or else it is the default model.
    """
    return FileImport(_open(file, model, options, name, user)).store(progress)


def preview_import(
    file: File,
    model: type[Model] | None = None,
    *,
    options: Options | None = None,
    name: str = "",
    user: access.User = None,
    progress: Progress | None = None,
) -> ImportSummary:
    """What `import_file()` would do. It writes nothing, and locks nothing."""
    return FileImport(_open(file, model, options, name, user)).preview(progress)


def import_mapping(
    file: File,
    model: type[Model] | None = None,
    *,
    options: Options | None = None,
    name: str = "",
    user: access.User = None,
) -> dict[str, str]:
    """Return the target of each of the file's columns, as an import would choose it."""
    return {c.label: c.target for c in _open(file, model, options, name, user).layout.columns}


def _open(
    file: File, model: type[Model] | None, options: Options | None, name: str, user: access.User
) -> OpenedFile:
    content = Path(file) if isinstance(file, str) else file
    name = Path(name or str(getattr(content, "name", "") or "file")).name
    # A name that is not in the system's encoding arrives with characters that cannot be stored.
    name = name.encode(errors="surrogateescape").decode(errors="replace")
    return open_file(
        name, content, options or Options(), get_schema(model) if model else None, user
    )


def visible_imports(user: access.User) -> QuerySet[ImportedFile]:
    """The imports of the models that the user may import. With `visible_to`, only their own."""
    either = Q(pk__in=[])
    for schema in (schema for schema in schemas() if may_import(user, schema)):
        is_limited = access.is_limited(schema, user) and not user.is_superuser
        either |= Q(content_type=schema.content_type, **({"user": user.pk} if is_limited else {}))
    return ImportedFile.objects.filter(either).defer("row_ranges")


def undo_import(file: ImportedFile, *, user: access.User = None) -> ImportUndoResult:
    """Remove the records that an import created, and give the others their earlier values.

    Later edits stay, and so do records that have been merged or given related rows. Calling it
    again tries those once more. Raises UndoRefused if a later import changed the same rows.
    """
    require_undo_import(file, user)
    result = atomically(lambda: undo.undo_import(file, user))
    log_done(logger, "Import %d was undone by %s.", file.pk, who(user and user.pk))
    return result


def require_undo_import(file: ImportedFile, user: access.User) -> None:
    access.require(user, "import")
    if not visible_imports(user).filter(pk=file.pk).exists():
        raise PermissionDenied(_("You may not undo this import."))


def save_source_mapping(
    file: ImportedFile, targets: Mapping[str, str], *, user: access.User = None
) -> None:
    """Replace the choices that an import's source remembers for its files of that model."""
    if not visible_imports(user).filter(pk=file.pk).exists():
        raise PermissionDenied(_("You may not change this source."))
    target = Target(file.schema)
    # It raises ImportRefused for a target that does not exist or is used twice.
    column_map_class(target)(target, list(targets), Options(mapping=targets))
    sources.remember(file, dict(targets))


@transaction.atomic
def decide_proposed_rules(
    model: type[Model],
    accepted: Sequence[str] | None = None,
    *,
    shown: Sequence[str] | None = None,
    user: access.User = None,
) -> int:
    """Add imports' proposals to the rules in force, and drop the others. Returns how many it added.

    `accepted` names each by its first field. None accepts all. With `shown`, only those
    proposals are decided, and the others are kept.
    """
    access.require(user, "configure")
    schema = get_schema(model)
    proposals = {rule["fields"][0]: rule for rule in proposed_rules.waiting(schema)}
    unseen = [proposals.pop(key) for key in list(proposals) if not (shown is None or key in shown)]
    rules = [rule for key, rule in proposals.items() if accepted is None or key in accepted]
    if rules:
        in_force = choose_rules(schema)
        document = {**in_force.document, "rules": [*in_force.document.get("rules", ()), *rules]}
        new_name = free_name(schema, _("Rules for imported %s") % model._meta.verbose_name_plural)
        name = in_force.rule_set.name if in_force.rule_set else new_name
        note = _("Proposed by an import")
        save_rules(model, document, name=name, note=note, recheck_sets=False, user=user)
    files = ImportedFile.objects.filter(content_type=schema.content_type)
    files.update(proposed_rules=[])
    if unseen:
        files.filter(pk=files.latest("pk").pk).update(proposed_rules=unseen)
    return len(rules)
