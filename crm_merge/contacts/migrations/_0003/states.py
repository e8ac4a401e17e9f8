"""Work out from a stored row whether its record is live in the CRM, and what type it is."""

import re
from collections.abc import Sequence

from crm_merge.contacts.migrations._0003.ids import NO_VALUE, canonical, salesforce_object

_STATUSES = ["live", "inactive", "converted", "merged", "deleted"]
NO = {"false", "f", "no", "n", "0", "0.0", "off", "unchecked"}
NO |= {"nein", "falsch", "non", "faux", "não", "falso", "nee", "onwaar"}

# Each pattern is for a header in small letters, without spaces and punctuation.
_ABOUT = "(?:person|contact|lead|record|hs)?"
_WHEN = "(?:at|on|date|time|datetime)?"
# Any value but "no" gives the status, unless it is the row's own id.
_MARKS = {
    "deleted": rf"(is)?(deleted|trashed|intrash){_WHEN}|datedeleted|deletiondate",
    "merged": r"master(record|contact|lead)?id|ismerged|merged?(in)?to(record|contact)?(id)?",
    "converted": r"isconverted|converted(contact|account)(id)?",
    "inactive": rf"(is)?(archived|inactive){_WHEN}|converted{_WHEN}|merged",
}
_MARK_HEADERS = {status: re.compile(f"{_ABOUT}(?:{words})") for status, words in _MARKS.items()}
_ACTIVE = re.compile(rf"{_ABOUT}(is)?active(flag)?")
_STATUS = re.compile(rf"{_ABOUT}(status|statecode|statusreason)")
_STATUS_WORDS = {"deleted": "deleted", "merged": "merged"} | dict.fromkeys(
    ("inactive", "archived", "converted", "closedconverted", "duplicate"), "inactive"
)
_FORMER_IDS = re.compile(rf"{_ABOUT}merged(contact|record|object|lead)?v?ids")
_TYPE = re.compile(r"(record|object|entity|member|related)?(type|module|object)")
_LEAD_HEADERS = {"leadid", "leadowner", "leadownerid", "donotmodifylead", "isconverted"}


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text[:200].lower())


class StateReader:
    """Reads each row's state from the columns that these headers name."""

    def __init__(self, headers: Sequence[str]) -> None:
        words = list(map(_word, headers))

        def places(pattern: re.Pattern[str]) -> list[int]:
            return [at for at, word in enumerate(words) if pattern.fullmatch(word)]

        self._marks = [(at, s) for s, pattern in _MARK_HEADERS.items() for at in places(pattern)]
        self._active, self._status = places(_ACTIVE), places(_STATUS)
        self._former, self._types = places(_FORMER_IDS), places(_TYPE)
        is_leads = "contactid" not in words and not _LEAD_HEADERS.isdisjoint(words)
        self._type = "lead" if is_leads else ""

    def read(self, key: str, cells: Sequence[str]) -> tuple[str, str, set[str]]:
        """Return the status, the record's type, and the ids that the CRM has merged into it."""

        def is_other(text: str) -> bool:
            return bool(text) and text.lower() not in NO_VALUE and canonical(text) != canonical(key)

        found = [
            status
            for at, status in self._marks
            if cells[at].lower() not in NO and (cells[at] == "1" or is_other(cells[at]))
        ]
        found += ["inactive" for at in self._active if cells[at].lower() in NO]
        found += [_STATUS_WORDS.get(_word(cells[at]), "live") for at in self._status]
        former = [one for at in self._former for one in re.split(r"[\s;,|\[\]\"']+", cells[at])]
        former = [one.removesuffix(".0") for one in former]
        return (
            max(found, key=_STATUSES.index, default="live"),
            self._record_type(key, cells),
            {canonical(one[:255]) for one in former if is_other(one)},
        )

    def _record_type(self, key: str, cells: Sequence[str]) -> str:
        if (prefix := salesforce_object(key)) and not key.isdigit():
            return {"001": "", "003": "", "00Q": "lead"}.get(prefix, prefix)
        is_lead = any(_word(cells[at]) in ("lead", "leads") for at in self._types)
        return "lead" if is_lead else self._type
