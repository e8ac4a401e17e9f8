"""The cell formats that different systems expect in a file of changes."""

import re
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from crm_merge.exports.salesforce.fields import is_related, plain_header
from crm_merge.exports.salesforce.values import value_text
from crm_merge.exports.sheet import ExportRefused
from merge_rules import is_empty


class Loader:
    """A generic loader. Some treat a blank cell as "clear", so only cleared values are blank."""

    label = gettext_lazy("Any system")
    is_loader = False
    #: A blank cell leaves a field alone, so unchanged values need not be written.
    skips_blanks = False
    #: Used when the source's own files do not show a separator.
    tag_separator = "|"

    def skip_reason(
        self, header: str, value: Any, *, is_person: bool, is_code_of_text: bool
    ) -> str:
        """Return why this change cannot go into the file, or "" if it can."""
        return ""

    def is_tick_box(self, word: str) -> bool:
        """Return whether a column whose cells have this word for yes takes `true` and `false`."""
        return word == "true"

    def changed(self, kind: str, value: Any) -> Any:
        return value

    def accepts_id(self, text: str) -> bool:
        return True

    def advice(self, cleared: int) -> list[str]:
        sentence = _(
            "Values that were cleared: %(count)s. Their cells are blank, and many loaders skip a "
            "blank cell."
        )
        return [sentence % {"count": f"{cleared:,}"}] if cleared else []


class Salesforce(Loader):
    """Data Loader with the Bulk API, which skips a blank cell and clears a field for `#N/A`."""

    label = gettext_lazy("Salesforce Data Loader")
    is_loader = skips_blanks = True
    tag_separator = ";"

    CLEAR = "#N/A"
    # Standard fields, by API name or report label, as `plain_header` spells them.
    _READ_ONLY = re.compile(
        r"isdeleted|deleted|masterrecordid|systemmodstamp|photourl|isemailbounced|ispersonaccount"
        r"|(mailing|other|billing|shipping)?address|(created|lastmodified)(date|by|byid|alias)?"
        r"|last(activity|viewed|referenced|transfer)(date)?|lastcu(request|update)date"
        r"|laststayintouch(request|save)date|isconverted|converted(date|\w+id)?|jigsaw\w+id"
    )
    # A report shows a related record's name, where an update needs its id.
    _NAMES = re.compile(
        r"reportsto|parent(account)?|(contact|lead|account)?(owner(name|alias)?|recordtype)"
    )

    def skip_reason(
        self, header: str, value: Any, *, is_person: bool, is_code_of_text: bool
    ) -> str:
        word = plain_header(header)
        is_employer = is_person and word in ("account", "accountname")
        if is_employer or is_related(header) or self._NAMES.fullmatch(word):
            return _("it belongs to a related record")
        # It also fills in a state's code from the state's name.
        is_derived = (is_person and word in ("name", "fullname")) or (is_code_of_text and not value)
        if is_derived or self._READ_ONLY.fullmatch(word):
            return _("Salesforce sets it")
        if word in ("ownerid", "recordtypeid") and not self.accepts_id(str(value)):
            return _("the new value is not an id")
        if value == self.CLEAR:
            return _("Data Loader would clear the field for this text")
        return ""

    def is_tick_box(self, word: str) -> bool:
        """A field that it exports as Yes and No is a picklist."""
        return word.lower() in ("true", "1", "1.0", "wahr", "vrai", "verdadero", "waar")

    def changed(self, kind: str, value: Any) -> Any:
        if is_empty(value):
            # A checkbox is never empty.
            return False if kind == "boolean" else self.CLEAR
        if isinstance(value, datetime):
            return value_text(value)
        return value

    def accepts_id(self, text: str) -> bool:
        return bool(re.fullmatch("[a-zA-Z0-9]{15}([a-zA-Z0-9]{3})?", text))

    def advice(self, cleared: int) -> list[str]:
        return [
            _(
                "Load it with the Bulk API: a blank cell then leaves a field alone, and #N/A "
                "clears it. The CSV has no guard against formulas: keep it out of spreadsheets."
            )
        ]


LOADERS = {"": Loader(), "salesforce": Salesforce()}


def loader_for(name: str) -> Loader:
    if loader := LOADERS.get(name.lower()):
        return loader
    sentence = _("There are no conventions for “%(name)s”. Choose salesforce, or no system.")
    raise ExportRefused(sentence % {"name": name}, code="target")
