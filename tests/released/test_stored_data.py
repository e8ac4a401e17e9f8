"""What a release stored opens, whole, in this code.

Each folder holds one release's files, which are never edited: `contacts.csv` as imported,
`before.csv` as exported then, `rules.json`, and a dump of the SQLite database. In that, the
synthetic contacts A1 and A2 are merged, at the cost of a campaign membership; B1 and B2 are
approved, with a typed title; and C1 and C2 are dismissed.
"""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.standalone.project import manage

RELEASES = sorted(dump.parent for dump in Path(__file__).parent.glob("*/database.sql"))
CHILDREN = """
from crm_merge.contacts.models import Contact
a2 = Contact.objects.get(external_id="A2")
print(a2.activities.get(), a2.opportunities.get().amount, a2.campaign_memberships.get(), sep="; ")
"""


def contacts(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["external_id"]: row for row in csv.DictReader(file)}


@pytest.mark.sqlite
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_released_database_migrates_and_keeps_its_merges_approvals_and_rules(release, tmp_path):
    def run(*arguments):
        result = manage(tmp_path, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def exported():
        run("dedupe", "export", "contacts", "--out", "now.csv")
        return contacts(tmp_path / "now.csv")

    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data" / "db.sqlite3")) as database:
        database.executescript((release / "database.sql").read_text(encoding="utf-8"))
    run("migrate")

    rules = json.loads((release / "rules.json").read_text(encoding="utf-8"))
    assert json.loads(run("dedupe", "rules", "dump")) == rules
    run("dedupe", "rules", "load", release / "rules.json")

    run("dedupe", "import", release / "contacts.csv", "--source", "crm")
    run("dedupe", "scan")
    run("dedupe", "merge", "--all")
    merged = exported()
    assert list(merged) == ["A1", "B1", "C1", "C2"]
    assert merged["B1"]["title"] == "Buyer"

    run("dedupe", "undo", "--merge", "1")
    restored, before = exported(), contacts(release / "before.csv")
    for key in ("A1", "A2"):
        assert restored[key].items() >= before[key].items()
    assert run("shell", "-v0", "-c", CHILDREN) == "Call A2; 10.10; Spring (Replied)\n"
