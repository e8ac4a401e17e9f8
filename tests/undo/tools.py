"""Searching the database for a text, and posting a page's form as a browser would."""

import json
from html.parser import HTMLParser

from django.db import connection

from crm_merge.models import Merge


def columns_holding(*texts):
    """Each "table.column" of the whole database that has one of the texts, in any letter case."""
    spellings = {s.lower() for text in texts for s in (text, json.dumps(text)[1:-1])}
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f'SELECT * FROM "{table}"')
            names = [column[0] for column in cursor.description]
            for row in cursor.fetchall():
                for name, value in zip(names, row, strict=True):
                    binary = isinstance(value, bytes | memoryview)
                    text = bytes(value).decode(errors="replace") if binary else str(value)
                    if any(spelling in text.lower() for spelling in spellings):
                        found.add(f"{table}.{name}")
    return found


def rewrite_snapshot(merge, change):
    """Store what `change` makes of the snapshot's JSON text."""
    merge.refresh_from_db()
    Merge.objects.filter(pk=merge.pk).update(snapshot=change(merge.snapshot))
    merge.refresh_from_db()


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.data, self.inside = {}, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag in ("select", "textarea"):
            self.inside = (tag, name)
            self.data[name] = ""
        elif tag == "option" and "selected" in given:
            self.data[self.inside[1]] = given["value"]
        elif tag == "input" and name and kind == "checkbox":
            self.data |= {name: given.get("value", "on")} if "checked" in given else {}
        elif tag == "input" and name and kind not in ("submit", "file"):
            self.data[name] = given.get("value") or ""

    def handle_data(self, text):
        if self.inside and self.inside[0] == "textarea":
            self.data[self.inside[1]] += text.removeprefix("\n")

    def handle_endtag(self, tag):
        self.inside = None if tag in ("select", "textarea") else self.inside


def form_data(response):
    assert response.status_code == 200
    form = _Form()
    form.feed(response.content.decode())
    return form.data | {"_save": "Save"}
