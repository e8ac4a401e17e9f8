"""Importing a file that a browser or an API client sends, and undoing an import, as jobs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from crm_merge import access, hooks
from crm_merge.actions.imports import require_undo_import
from crm_merge.errors import Refused
from crm_merge.imports.opening import may_import
from crm_merge.imports.results import ImportRefused
from crm_merge.imports.uploads import drafts, previews, reports
from crm_merge.imports.uploads.undo_job import UNFINISHED, ImportUndoRunner
from crm_merge.imports.uploads.worker import UploadRunner
from crm_merge.jobs import dispatch
from crm_merge.models import ImportedFile, ImportUndo, SourceMapping, Upload
from crm_merge.registry import schemas
from crm_merge.schema.schema import Schema
from crm_merge.storage.transactions import atomically

State = Upload.State

_PART_BYTES = 1 << 20
#: An import of at most this many rows is undone during the request.
SMALL_IMPORT = 200


def importable(user: access.User) -> list[Schema]:
    """Return the models that the user may import files into, the default model first."""
    found = [schema for schema in schemas() if may_import(user, schema)]
    return sorted(found, key=lambda schema: schema.model not in hooks.get("default_model"))


def uploads_of(user: access.User) -> QuerySet[Upload]:
    """Return the user's own uploads. Not even a superuser sees another's."""
    types = [schema.content_type for schema in importable(user)]
    return Upload.objects.filter(user=user, content_type__in=types)


def _require_model(user: access.User, schema: Schema | None) -> Schema:
    access.require(user, "import")
    allowed = importable(user)
    if not allowed or (schema and schema not in allowed):
        sentence = _("Ask an administrator for permission to add or change these records.")
        raise PermissionDenied(sentence)
    return schema or allowed[0]


def receive(
    file: UploadedFile,
    schema: Schema | None = None,
    *,
    is_guess: bool = False,
    options: Mapping[str, Any] | None = None,
    user: access.User,
) -> Upload:
    """Store a file and preview it. Without a schema, or with `is_guess`, its columns choose one."""
    content_type = _require_model(user, schema).content_type
    if not file.size:
        raise Refused(_("The file is empty."), code="bad_file")
    if file.size > drafts.MAX_MEGABYTES << 20:
        raise Refused(drafts.too_large(), code="too_large")
    drafts.expire()

    def store() -> Upload:
        upload = Upload.objects.create(
            content_type=content_type,
            guesses_model=is_guess or schema is None,
            name=file.name or "",
            options=dict(options or {}),
            user=user,
        )
        file.seek(0)
        for part in iter(partial(file.read, _PART_BYTES), b""):
            upload.parts.create(data=part)
        return upload

    return _preview(atomically(store))


def revise(
    upload: Upload,
    options: Mapping[str, Any],
    *,
    mapping: Mapping[str, str] | None = None,
    schema: Schema | None = None,
    user: access.User,
) -> Upload:
    """Change these options, columns' targets or the model, and preview the upload again."""
    if schema:
        _require_model(user, schema)

    def change() -> Upload:
        now = _locked_draft(upload, user)
        before, kept = now.options, now.options.get("mapping", {})
        now.options = before | dict(options)
        if (schema or now.schema) is not now.schema or _differs(before, now.options, "sheet"):
            kept, now.sample = {}, {"sheets": now.sample.get("sheets", [])}
        elif _differs(before, now.options, "encoding"):
            kept = {label: target for label, target in kept.items() if label.isascii()}
        if schema:
            now.content_type, now.guesses_model = schema.content_type, False
        now.options["mapping"] = kept | dict(mapping or {})
        now.state, now.report, now.percent = State.DRAFT, {}, 0
        now.revision, now.touched_at = now.revision + 1, timezone.now()
        now.remarks.all().delete()
        now.save()
        return now

    return _preview(atomically(change))


def _differs(before: Mapping[str, Any], after: Mapping[str, Any], name: str) -> bool:
    return bool(before.get(name, "") != after.get(name, ""))


def _locked_draft(upload: Upload, user: access.User) -> Upload:
    if not (now := uploads_of(user).select_for_update().filter(pk=upload.pk).first()):
        raise Refused(_("This upload has been deleted."), code="missing")
    if not now.is_editable:
        raise Refused(_("This import has already been started."), code="started")
    if "is_erased" in now.sample:
        raise Refused(now.report["refusal"], code="erased")
    return now


def _preview(upload: Upload) -> Upload:
    row = Upload.objects.filter(pk=upload.pk)
    if not previews.preview_if_short(upload):
        draft = row.filter(state=State.DRAFT, revision=upload.revision)
        with transaction.atomic():
            if reason := dispatch.why_cannot_queue():
                report = reports.of_refusal(ImportRefused(reason))
                draft.update(state=State.FAILED, report=report.figures)
            elif draft.update(state=State.PREVIEWING):
                UploadRunner(upload).send()
    return row.first() or upload


@transaction.atomic
def confirm(upload: Upload, revision: int | None = None, *, user: access.User) -> None:
    """Queue the import of a previewed upload. `revision` names the preview that the user saw."""
    now = _locked_draft(upload, user)
    dispatch.require_celery()
    if revision not in (None, now.revision):
        sentence = _("The preview has changed since you saw it. Check it before you import.")
        raise Refused(sentence, code="stale")
    if now.state != State.READY:
        raise Refused(
            _("Only a file whose preview has succeeded can be imported."), code="not_ready"
        )
    now.state, now.percent, now.touched_at = State.QUEUED, 0, timezone.now()
    now.save(update_fields=["state", "percent", "touched_at"])
    UploadRunner(now).send()


@transaction.atomic
def discard(upload: Upload, *, user: access.User) -> None:
    """Delete the upload. Records that it has imported stay."""
    idle = uploads_of(user).filter(pk=upload.pk).exclude(state=State.RUNNING)
    if not idle.select_for_update().values_list("pk"):
        raise Refused(_("A worker is importing this file. Wait until it ends."), code="started")
    idle.delete()


def start_import_undo(file: ImportedFile, *, dry_run: bool, user: access.User) -> ImportUndo:
    """Preview the undo of an import, or undo it. A worker does either for a large import."""
    require_undo_import(file, user)
    state = ImportUndo.State.PREVIEWING if dry_run else ImportUndo.State.QUEUED
    is_small = bool(file.counts) and sum(file.counts.values()) <= SMALL_IMPORT
    if not is_small:
        dispatch.require_celery()

    def queue() -> ImportUndo:
        jobs = ImportUndo.objects.select_for_update()
        job, is_new = jobs.get_or_create(file=file, user=user, defaults={"state": state})
        if not is_new and job.state in UNFINISHED and job.state != state:
            raise Refused(_("Wait until the worker has finished with this import."), code="started")
        job.state, job.report, job.touched_at = state, {}, timezone.now()
        job.save()
        job.remarks.all().delete()
        if not is_small:
            ImportUndoRunner(job).send()
        return job

    job = atomically(queue)
    if is_small:
        ImportUndoRunner(job).run_in_process()
    job.refresh_from_db()
    return job


def undo_of(file: ImportedFile, user: access.User) -> ImportUndo | None:
    """Return the user's own latest preview or undo of an import."""
    return ImportUndo.objects.filter(file=file, user=user).first()


def source_mapping(file: ImportedFile) -> dict[str, str]:
    """Return what the import's source remembers for its files of that model."""
    stored = SourceMapping.objects.filter(
        source=file.source_id, content_type=file.content_type_id, owner=file.mapping_owner
    )
    return stored.values_list("targets", flat=True).first() or {}
