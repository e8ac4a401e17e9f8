"""Split the stored tags, however they were separated."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from crm_merge.contacts.migrations._0003 import Tables, batches

# Headers of Mailchimp and Google, whose tags were split on import and can hold a comma.
EXACT_TAGS = {"member_rating", "euid", "leid", "e-mail 1 - value", "phone 1 - value"}
#: Mailchimp's spelling: each tag in quotes, with commas between.
QUOTED = '","'
_SEPARATORS = [re.compile(pattern) for pattern in (" ?::: ?", " ?[;|] ?", ", ?")]


def separator_in(text: str) -> str:
    """What separates the tags, as it was typed. A comma does only if nothing else does."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        return QUOTED
    return next((found[0] for pattern in _SEPARATORS if (found := pattern.search(text))), "")


def read_tags(text: str) -> str:
    """Tags as they are stored."""
    separator = separator_in(text).strip()
    if separator == QUOTED:
        return join_tags(next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)))
    return join_tags(re.split("[;|]", text) if separator in ";|" else text.split(separator))


def join_tags(tags: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(filter(None, map(str.strip, tags))))


def read_separators(table: Tables) -> set[str]:
    """Store each file's separator. Returns the tags in which a comma is part of the tag."""
    files = table("crm_merge.ImportedFile")
    exact = {f.pk for f in files.all() if EXACT_TAGS & {h.lower() for h, _name in f.columns}}
    with_comma: set[str] = set()
    separators: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for batch in batches(table("crm_merge.ImportedRow").filter(values__has_key="tags")):
        for row in batch:
            text = row.values["tags"]
            tags = text if row.file_id in exact else read_tags(text)
            with_comma.update(tag for tag in tags.split("|") if "," in tag)
            if row.file_id not in exact and separator_in(text) not in ("", "|"):
                separators[row.file_id][separator_in(text)] += 1
    for pk, counts in separators.items():
        files.filter(pk=pk).update(tag_separator=counts.most_common(1)[0][0])
    return with_comma


def split_tags(table: Tables) -> None:
    """Contacts, rows and snapshots change alike, so that no export or undo sees an edit."""
    with_comma = read_separators(table)

    def split(values: dict[str, Any]) -> bool:
        before = values.get("tags", "")
        if not any(mark in before for mark in (";", ",", ":::")):
            return False
        parts = (part if part in with_comma else read_tags(part) for part in before.split("|"))
        values["tags"] = join_tags("|".join(parts).split("|"))
        return bool(values["tags"] != before)

    contacts = table("contacts.Contact")
    for batch in batches(contacts.exclude(tags="").only("tags")):
        for contact in batch:
            if split(values := {"tags": contact.tags}):
                contacts.filter(pk=contact.pk).update(**values)
    for batch in batches(table("crm_merge.ImportedRow").filter(values__has_key="tags")):
        for row in (row for row in batch if split(row.values)):
            row.save(update_fields=["values"])
    about = {"content_type__app_label": "contacts", "content_type__model": "contact"}
    merges = table("crm_merge.Merge").filter(**about).exclude(snapshot="").only("snapshot")
    for batch in batches(merges):
        for merge in batch:
            snapshot = json.loads(merge.snapshot)
            if sum(map(split, [snapshot["survivor"], snapshot["changes"], *snapshot["losers"]])):
                merge.snapshot = json.dumps(snapshot, separators=(",", ":"))
                merge.save(update_fields=["snapshot"])
