"""Make way for `Contact.other_phone` where a custom field has that name.

Text values move into the new field, so rules, files and the journal keep using the same name.
A custom field that does not fit there (another type, or longer text) is renamed instead.
"""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

NAME, MAX_LENGTH = "other_phone", 255
# The columns that can name a contact's field, in models that belong to one content type.
NAMED_IN = {"RuleVersion": "document", "MatchSetup": "document", "DuplicateSet": "choices"}


def each(rows: Any) -> Iterator[Any]:
    pks = list(rows.order_by("pk").values_list("pk", flat=True))
    for start in range(0, len(pks), 500):
        yield from rows.filter(pk__in=pks[start : start + 500])


def renamed(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {renamed(key, name): renamed(item, name) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, name) for item in value]
    return re.sub(rf"\b{NAME}\b", name, value) if isinstance(value, str) else value


def snapshot_rows(snapshot: dict[str, Any]) -> list[dict[str, Any]]:
    rows = [snapshot["survivor"], snapshot["changes"], *snapshot["losers"]]
    return [row for row in rows if "custom" in row]


def make_way(apps: Any, schema_editor: Any) -> None:
    def table(label: str) -> Any:
        return apps.get_model(label).objects.using(schema_editor.connection.alias)

    def about_contacts(model: str) -> Any:
        rows = table(f"crm_merge.{model}")
        return rows.filter(content_type__app_label="contacts", content_type__model="contact")

    fields = table("contacts.CustomField")
    contacts = table("contacts.Contact").filter(custom__has_key=NAME).only("custom")
    merges = about_contacts("Merge").filter(snapshot__contains=NAME).only("snapshot")
    values = [contact.custom[NAME] for contact in each(contacts)]
    for merge in each(merges):
        values += [
            json.loads(row["custom"]).get(NAME) for row in snapshot_rows(json.loads(merge.snapshot))
        ]
    fits = not fields.filter(name=NAME).exclude(type="text", consent="").exists() and all(
        value is None or (isinstance(value, str) and len(value) <= MAX_LENGTH) for value in values
    )
    names = (f"{NAME}_{number}" for number in count(2))
    new_name = "" if fits else next(n for n in names if not fields.filter(name=n).exists())

    def moved(custom: dict[str, Any]) -> dict[str, Any]:
        """The values of `custom` and `other_phone`."""
        if new_name:
            return {"custom": {new_name if k == NAME else k: v for k, v in custom.items()}}
        return {NAME: custom.pop(NAME, None) or "", "custom": custom}

    for contact in each(contacts):
        table("contacts.Contact").filter(pk=contact.pk).update(**moved(contact.custom))
    for merge in each(merges):
        snapshot = json.loads(merge.snapshot)
        for row in snapshot_rows(snapshot):
            row |= moved(json.loads(row["custom"]))
            row["custom"] = json.dumps(row["custom"])
        snapshot["why"] = renamed(snapshot["why"], new_name or NAME)
        merge.snapshot = json.dumps(snapshot, separators=(",", ":"))
        merge.save(update_fields=["snapshot"])
    if fits:
        fields.filter(name=NAME).delete()
        return
    fields.filter(name=NAME).update(name=new_name)
    for row in each(table("contacts.ImportedRow").filter(values__has_key=NAME)):
        row.values[new_name] = row.values.pop(NAME)
        row.unapplied = renamed(row.unapplied, new_name)
        row.save(update_fields=["values", "unapplied"])
    for file in each(table("contacts.ImportedFile")):
        file.columns = [[header, renamed(name, new_name)] for header, name in file.columns]
        file.proposed_rules = renamed(file.proposed_rules, new_name)
        file.save(update_fields=["columns", "proposed_rules"])
    for model, column in NAMED_IN.items():
        for row in each(about_contacts(model)):
            before = {column: getattr(row, column)}
            if (after := renamed(before, new_name)) != before:
                table(f"crm_merge.{model}").filter(pk=row.pk).update(**after)
