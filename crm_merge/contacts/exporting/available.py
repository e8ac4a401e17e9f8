"""The contacts app's exports, for `dedupe export` and the Export page."""

from dataclasses import replace

from django.utils.translation import gettext_lazy as _

from crm_merge.contacts.exporting import sheets
from crm_merge.contacts.exporting.sources import source_names
from crm_merge.contacts.exporting.targets import TARGETS
from crm_merge.contacts.models import Contact
from crm_merge.exports.available import MERGES, RECORDS
from crm_merge.exports.sheet import Export, Option

SOURCE = Option(
    name="source",
    label=_("Imported from"),
    help="the source that it goes back to; needed only when there are several",
    choices=lambda user: {name: name for name in source_names(user)},
)
TARGET = Option(
    name="for",
    label=_("Changes are loaded with"),
    help="'salesforce' follows Data Loader's conventions, and implies --raw",
    choices=lambda user: {name: target.label for name, target in TARGETS.items()},
)

_EXPORTS = [
    replace(RECORDS, label=_("Contacts")),
    replace(MERGES, make=sheets.old_ids),
    Export(
        name="differences",
        label=_("Differences to review"),
        description=_("Each value that is no longer what was imported, before and after."),
        make=sheets.differences,
        options=(SOURCE, TARGET),
    ),
    Export(
        name="changes",
        label=_("Changes to load"),
        description=_("Only the contacts and columns that changed, under their original ids."),
        make=sheets.changes,
        options=(SOURCE, TARGET),
    ),
    Export(
        name="removals",
        label=_("Records to merge or delete there"),
        description=_("The original id of each duplicate, and of the record that replaces it."),
        make=sheets.removals,
        options=(SOURCE, TARGET),
    ),
    Export(
        name="as-imported",
        label=_("Contacts as imported"),
        description=_("The whole list without its duplicates, under the imported file's headers."),
        make=sheets.as_imported,
        options=(SOURCE,),
    ),
]
EXPORTS = [replace(export, model=Contact._meta.label) for export in _EXPORTS]
