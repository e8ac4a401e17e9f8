"""The exports that the command and the page offer. Other apps add to the "exports" hook."""

from collections.abc import Iterable
from dataclasses import replace

from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from crm_merge import hooks
from crm_merge.exports import dropped_values, matches, merged_ids, record_rows, review_sheet
from crm_merge.exports.sheet import Export, Option
from crm_merge.exports.to_source import as_imported, update_files
from crm_merge.exports.to_source.loaders import LOADERS
from crm_merge.exports.to_source.source import source_names
from crm_merge.registry import schemas
from crm_merge.schema.schema import Schema

RECORDS = Export(
    name="contacts",
    label=_("Records"),
    description=_("Every record as it is now, with a column for each field."),
    make=record_rows.records,
)
SETS = Export(
    name="sets",
    label=_("Duplicates and their planned results"),
    description=_(
        "Each record of the sets that are still to be settled: which one would survive, what "
        "would change and what would be dropped."
    ),
    make=review_sheet.members,
)
MERGES = Export(
    name="merges",
    label=_("Old ids"),
    description=_("The id of each record that was merged away, and the id that it leads to today."),
    make=merged_ids.old_ids,
)
MATCHES = Export(
    name="matches",
    label=_("Matches with other kinds of record"),
    description=_("Each record that waits to be converted or linked, with its match and why."),
    make=matches.waiting_matches,
)
DROPPED = Export(
    name="dropped",
    label=_("Dropped values"),
    description=_("Each value that a merge did not keep, the value that it kept, and why."),
    make=dropped_values.dropped_values,
)

SOURCE = Option(
    name="source",
    label=_("Imported from"),
    help="the source that it goes back to; needed only when there are several",
    choices=lambda schema, user: {name: name for name in source_names(schema, user)},
)
LOADER = Option(
    name="for",
    label=_("Changes are loaded with"),
    help="'salesforce' follows Data Loader's conventions, and implies --raw",
    choices=lambda schema, user: {name: loader.label for name, loader in LOADERS.items()},
)
TO_SOURCE = [
    Export(
        name="differences",
        label=_("Differences to review"),
        description=_("Each value that is no longer what was imported, before and after."),
        make=update_files.differences,
        options=(SOURCE, LOADER),
    ),
    Export(
        name="changes",
        label=_("Changes to load"),
        description=_("Only the records and columns that changed, under their original ids."),
        make=update_files.changes,
        options=(SOURCE, LOADER),
    ),
    Export(
        name="removals",
        label=_("Records to merge or delete there"),
        description=_("The original id of each duplicate, and of the record that replaces it."),
        make=update_files.removals,
        options=(SOURCE, LOADER),
    ),
    Export(
        name="as-imported",
        label=_("The list as imported"),
        description=_("The whole list without its duplicates, as the imported file spelled it."),
        make=as_imported.as_imported,
        options=(SOURCE,),
    ),
]
CONVERSIONS = Export(
    name="conversions",
    label=_("Records to convert there"),
    description=_("The original id of each converted record, and of the record that it became."),
    make=update_files.conversions,
    options=(SOURCE, LOADER),
)


def all_exports() -> list[Export]:
    matched = [replace(MATCHES, model=schema.label) for schema in schemas() if schema.matches]
    converted = [replace(CONVERSIONS, model=s.label) for s in schemas() if s.converts_into]
    return [RECORDS, SETS, MERGES, DROPPED, *matched, *TO_SOURCE, *converted, *hooks.get("exports")]


def options_of(exports: Iterable[Export]) -> list[Option]:
    """Return each option that any of these exports takes, once."""
    return list({option.name: option for export in exports for option in export.options}.values())


def exports_of(schema: Schema) -> dict[str, Export]:
    """Return the model's exports by name."""
    label, plural = schema.label.lower(), str(schema.model._meta.verbose_name_plural)
    found = {export.name: export for export in all_exports() if export.model.lower() in ("", label)}
    return found | {RECORDS.name: replace(RECORDS, label=str(capfirst(plural)))}
