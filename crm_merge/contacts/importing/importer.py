"""A file in, contacts and duplicate sets out, in one transaction."""

from pathlib import Path

from django.db import transaction

from crm_merge import access
from crm_merge.actions.runs import Progress
from crm_merge.contacts.importing.columns import Column, map_columns, names_a_field
from crm_merge.contacts.importing.csv_file import CsvFile, read_csv
from crm_merge.contacts.importing.outcome import ImportRefused, Options, Problems, Summary, on_lines
from crm_merge.contacts.importing.records import read_records
from crm_merge.contacts.importing.sets import make_sets
from crm_merge.contacts.importing.store import Store
from crm_merge.contacts.importing.survey import settle_columns
from crm_merge.contacts.importing.table import check_shape, find_table
from crm_merge.contacts.models import CustomField, ImportedFile
from crm_merge.exports.tables import batches

MAX_SOURCE = 255


def import_file(
    path: Path,
    options: Options | None = None,
    *,
    user: access.User = None,
    progress: Progress | None = None,
) -> Summary:
    """Add the rows that are not here yet, or raise ImportRefused and store nothing."""
    access.require(user, "import")
    options, problems = options or Options(), Problems()
    file = read_csv(path, options.encoding)
    # A name that is not in the system's encoding arrives with characters that cannot be stored.
    name = path.name.encode(errors="surrogateescape").decode(errors="replace")[-MAX_SOURCE:]
    summary = Summary(source=_source(options, name, file))
    if not options.encoding and not file.encoding.startswith("utf"):
        summary.notes.append(
            f"The file is not UTF-8 and was read as {file.encoding}. "
            "If its accents look wrong, it needs --encoding."
        )

    table = find_table(file, names_a_field)
    total = check_shape(table, problems, summary.notes)
    columns = settle_columns(table, map_columns(table, options.set_column), options, problems)
    problems.raise_if_any()

    mapping = [[column.header, column.name] for column in columns]
    entry = ImportedFile(name=name, source=summary.source, digest=file.digest, columns=mapping)
    store = Store(entry, columns)
    with transaction.atomic():
        for records in batches(read_records(table, columns, summary.source, problems)):
            if not problems:
                store.add(records)
            if progress:
                progress(store.created + store.known, total)
        problems.raise_if_any()
        store.link_managers(problems)
        problems.raise_if_any()
        if store.created:
            summary.new_fields = _create_fields(columns)
        make_sets(store.sets, summary)

    summary.created, summary.known = store.created, store.known
    if store.changed_lines:
        summary.notes.append(
            f"Some rows have changed since they were imported ({on_lines(store.changed_lines)}); "
            "the changes were not applied. If this file is from another system that uses the "
            "same ids, import it with --source NAME."
        )
    return summary


def _source(options: Options, name: str, file: CsvFile) -> str:
    """The given name; else that of an earlier import of the same content; else the file's."""
    if len(options.source) > MAX_SOURCE:
        raise ImportRefused(f"A source's name can have at most {MAX_SOURCE} characters.")
    earlier = ImportedFile.objects.filter(digest=file.digest).order_by("pk")
    stem = Path(name[:-3] if name.lower().endswith(".gz") else name).stem
    return options.source.strip() or earlier.values_list("source", flat=True).first() or stem


def _create_fields(columns: list[Column]) -> list[CustomField]:
    return CustomField.objects.bulk_create(
        CustomField(name=column.name, label=column.label[:255], type=column.type)
        for column in columns
        if column.is_new
    )
