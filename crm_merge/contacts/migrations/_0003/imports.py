"""Copy imported files, their rows and uploads to the core app's tables, under the same ids."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from itertools import chain
from typing import Any

from django.conf import settings
from django.core.management.color import no_style

from crm_merge.contacts.migrations._0003 import Tables, batches
from crm_merge.contacts.migrations._0003.ids import canonical, erased_key, read_link
from crm_merge.contacts.migrations._0003.secrets import is_secret, masked
from crm_merge.contacts.migrations._0003.states import StateReader

OLD_ROWS = "contacts.importedrow"
#: The headers of a column that names each contact's account, the best first.
ACCOUNT_IDS = [
    *("accountid", "primaryassociatedcompanyid", "associatedcompanyidsprimary", "companyid"),
    *("associatedcompanyid", "accountnameid", "organizationid", "accountexternalid"),
]


def shared(old: Any, new: Any, **values: Any) -> Any:
    """Make a row of the new table with the columns that both tables have."""
    names = {field.attname for field in new.model._meta.fields} & vars(old).keys()
    return new.model(**{name: getattr(old, name) for name in names} | values)


def copy_sources(table: Tables) -> dict[str, int]:
    """Names that differ only in their letter case become one source."""
    files, rows = table("contacts.ImportedFile").order_by("pk"), table("contacts.ImportedRow")
    stems = {re.sub(r"\.\w+(\.gz)?$", "", name) for name in files.values_list("name", flat=True)}
    ids = {}
    for name in dict.fromkeys(
        [*files.values_list("source", flat=True), *rows.values_list("source", flat=True).distinct()]
    ):
        defaults = {"name": name, "is_file_name": name in stems}
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        ids[name] = table("crm_merge.Source").get_or_create(key=key, defaults=defaults)[0].pk
    return ids


def copy_files(table: Tables, type_id: int, sources: dict[str, int]) -> set[str]:
    """Returns the custom fields that hold managers' ids, which become `reports_to`."""
    new, first, managers = table("crm_merge.ImportedFile"), dict[Any, int](), set()
    for old in table("contacts.ImportedFile").order_by("pk"):
        is_free = all(name != "reports_to" for _header, name in old.columns)
        for column in old.columns:
            if is_free and column[1] and re.sub(r"[\W_]", "", column[0].lower()) == "reportstoid":
                managers.add(column[1])
                column[1], is_free = "reports_to", False
        same_as = first.setdefault((sources[old.source], old.digest), old.pk)
        shared(
            old,
            new,
            content_type_id=type_id,
            source_id=sources[old.source],
            same_as=same_as if same_as != old.pk else None,
            labels=[header for header, _name in old.columns],
            names=sorted({name for _header, name in old.columns if name}),
            can_undo=False,
        ).save(using=new.db)
    return managers


def as_ranges(ids: Iterable[int]) -> list[int]:
    """Return the starts and ends of the runs of ids: 1, 2, 3, 7 gives [1, 4, 7, 8]."""
    edges: list[int] = []
    for pk in sorted(ids):
        if edges and pk <= edges[-1]:
            edges[-1] = pk + 1
        else:
            edges += (pk, pk + 1)
    return edges


def state_readers(table: Tables) -> dict[int, tuple[StateReader, list[str]]]:
    """For each file, a reader and the names of the values that it takes."""
    labels = {"is_active": "is_active"} | dict(
        table("contacts.CustomField").values_list("name", "label")
    )
    readers = {}
    for pk, columns in table("contacts.ImportedFile").values_list("pk", "columns"):
        # A later import may have given a row cells that its own file had no column for.
        present = {name for _header, name in columns}
        columns += [(label, name) for name, label in labels.items() if name not in present]
        readers[pk] = StateReader([header for header, _ in columns]), [name for _, name in columns]
    return readers


def copy_rows(table: Tables, type_id: int, sources: dict[str, int], managers: set[str]) -> None:
    new, former_ids = table("crm_merge.ImportedRow"), table("crm_merge.FormerId")
    secrets = list(filter(is_secret, table("contacts.CustomField").values_list("name", flat=True)))
    readers, seen = state_readers(table), defaultdict(list)
    for batch in batches(table("contacts.ImportedRow")):
        copies, former = [], []
        for old in batch:
            reader, names = readers[old.file_id]
            cells = [str(old.values.get(name, "")) for name in names]
            status, record_type, keys = reader.read(old.key, cells)
            former += [
                former_ids.model(row_id=old.pk, file_id=old.file_id, key=key)
                for key in sorted(keys)
            ]
            values, waiting = masked(old.values, secrets), None
            for name in managers & values.keys() if "reports_to" not in values else ():
                if "E+" not in str(values[name]) and (key := read_link(str(values[name]))):
                    values["reports_to"], waiting = key, ["reports_to"]
            seen[old.file_id].append(old.pk)
            copies.append(
                shared(
                    old,
                    new,
                    content_type_id=type_id,
                    source_id=sources[old.source],
                    canonical_key=canonical(old.key),
                    record_key=str(old.original_contact_id),
                    status=status,
                    record_type=record_type,
                    values=values,
                    waiting=waiting,
                )
            )
        new.bulk_create(copies)
        former_ids.bulk_create(former)
    for file_id, ids in seen.items():
        table("crm_merge.ImportedFile").filter(pk=file_id).update(row_ranges=as_ranges(ids))
    for source, key in list(former_ids.values_list("row__source", "key")):
        merged = new.filter(source=source, canonical_key=key, status__in=["live", "inactive"])
        merged.update(status="merged")


def erase_email_keys(table: Tables) -> None:
    """An erased person's row has no values, and must not keep their email as its key."""
    rows = table("crm_merge.ImportedRow")
    for batch in batches(rows.filter(key__contains="@")):
        for row in (row for row in batch if not row.values):
            key = erased_key(row.key)
            is_taken = rows.filter(source=row.source_id, canonical_key=key).exists()
            rows.filter(pk=row.pk).update(
                key=f"{key}{row.pk}" if is_taken else key, canonical_key=key, key_erased=True
            )


def link_managers(table: Tables) -> None:
    """Link each contact that has no manager to the one that its row names, through merges."""
    rows, old_rows = table("crm_merge.ImportedRow"), table("contacts.ImportedRow")
    for batch in batches(rows.filter(waiting__isnull=False), 400):
        keys = [canonical(row.values["reports_to"]) for row in batch]
        named = rows.filter(canonical_key__in=keys).values_list("source", "canonical_key", "pk")
        found = {(source, key): pk for source, key, pk in named}
        ids = [*found.values(), *(row.pk for row in batch)]
        contacts = dict(old_rows.filter(pk__in=ids).values_list("pk", "contact"))
        for row, key in zip(batch, keys, strict=True):
            own, manager = contacts[row.pk], contacts.get(found.get((row.source_id, key)))
            # A merged-away row's link waits for the next import, which knows how to merge it.
            if manager and manager != own and str(own) == row.record_key:
                table("contacts.Contact").filter(pk=own, reports_to=None).update(reports_to=manager)
                rows.filter(pk=row.pk).update(waiting=None)


def await_accounts(table: Tables) -> None:
    """Make the rows that name an account wait for it, so that a file of accounts links them."""
    rows, customs = table("crm_merge.ImportedRow"), table("contacts.CustomField")
    custom_names = set(customs.values_list("name", flat=True))
    link, columns = "field.account" if "account" in custom_names else "account", set()
    for file in table("crm_merge.ImportedFile").all():
        named = {re.sub(r"[\W_]", "", h.lower()): n for h, n in file.columns if n in custom_names}
        if name := next((named[word] for word in ACCOUNT_IDS if word in named), None):
            file.links, file.names = {link: name}, sorted({*file.names, link})
            file.save(update_fields=["links", "names"])
            columns.add(name)
    for batch in batches(rows.filter(values__has_any_keys=sorted(columns))) if columns else ():
        for row in batch:
            text = str(row.values[min(columns & row.values.keys())]).partition(";")[0].strip()
            if key := read_link(text):
                row.values[link], row.waiting = key, sorted([*(row.waiting or ()), link])
                row.save(update_fields=["values", "waiting"])


def copy_uploads(table: Tables, type_id: int) -> None:
    uploads, parts = table("crm_merge.Upload"), table("crm_merge.UploadPart")
    remarks = table("crm_merge.RowRemark")
    lease = timedelta(seconds=getattr(settings, "CRM_MERGE", {}).get("LEASE_SECONDS", 120))
    for old in chain.from_iterable(batches(table("contacts.Upload"), 20)):
        upload = shared(old, uploads, content_type_id=type_id, lease="")
        # Keep the count of lost attempts, and the time that a running worker has left.
        if old.state == "queued":
            upload.expired_leases = old.attempts
        elif old.state == "running":
            upload.lease, upload.lease_until = "migrated", old.touched_at + lease
            upload.expired_leases = max(old.attempts - 1, 0)
        problems = upload.report.pop("problems", ())
        if refusal := upload.sample.pop("refusal", ""):
            upload.state, upload.report = "failed", {"refusal": refusal}
        upload.save(using=uploads.db, force_insert=True)
        remarks.bulk_create(
            remarks.model(upload_id=old.pk, kind="problem", **{"who": "", **problem})
            for problem in problems
        )
    for batch in batches(table("contacts.UploadPart"), 8):
        parts.bulk_create(shared(old, parts) for old in batch)


def forget_moved_rows(table: Tables) -> None:
    """Take the rows out of the snapshots, since an undo has no need to move them back."""
    merges = table("crm_merge.Merge").filter(snapshot__contains=OLD_ROWS).only("snapshot")
    for batch in batches(merges):
        for merge in batch:
            snapshot = json.loads(merge.snapshot)
            snapshot["moves"] = [move for move in snapshot["moves"] if move[0] != OLD_ROWS]
            merge.snapshot = json.dumps(snapshot, separators=(",", ":"))
            merge.save(update_fields=["snapshot"])


def move_imports(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection

    def table(label: str) -> Any:
        return apps.get_model(label).objects.using(connection.alias)

    if not (table("contacts.ImportedFile").exists() or table("contacts.Upload").exists()):
        return
    types = table("contenttypes.ContentType")
    type_id = types.get_or_create(app_label="contacts", model="contact")[0].pk
    sources = copy_sources(table)
    copy_rows(table, type_id, sources, copy_files(table, type_id, sources))
    erase_email_keys(table)
    link_managers(table)
    await_accounts(table)
    copy_uploads(table, type_id)
    forget_moved_rows(table)
    names = ("ImportedFile", "ImportedRow", "Upload", "UploadPart")
    models = [apps.get_model("crm_merge", name) for name in names]
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
