"""What release 0.1.0 stored opens, whole, in this code.

Its folder's files are never edited: `contacts.csv` as imported,
`before.csv` as exported then, `rules.json`, and a dump of the SQLite database. In that, the
synthetic contacts A1 and A2 are merged, at the cost of a campaign membership; B1 and B2 are
approved, with a typed title; and C1 and C2 are dismissed.
"""

import json
from pathlib import Path

import pytest

from tests.released.tools import open_release, records
from tests.standalone.project import manage

RELEASE = Path(__file__).with_name("0.1.0")
USE = """
from django.core.management import call_command
from crm_merge.contacts.models import Contact

call_command("migrate")
with open("dumped.json", "w", encoding="utf-8") as file:
    call_command("dedupe", "rules", "dump", stdout=file)
for line in (
    "rules load rules.json",
    "import contacts.csv --source crm",
    "scan",
    "merge --all",
    "export contacts --out merged.csv",
    "undo --merge 1",
    "export contacts --out restored.csv",
):
    call_command("dedupe", *line.split())
a2 = Contact.objects.get(external_id="A2")
print(a2.activities.get(), a2.opportunities.get().amount, a2.campaign_memberships.get(), sep="; ")
"""
# The release's file had no account ids, so one of its columns is given that header.
WITH_ACCOUNT_IDS = """
UPDATE contacts_importedfile SET columns = replace(columns, '"Account number"', '"AccountId"');
"""
LINK = """
from django.core.management import call_command

call_command("migrate")
for line in (
    "import accounts.csv --source crm",
    "export contacts --out linked.csv",
    "undo --merge 1",
    "export contacts --out restored.csv",
    "export changes --out changes.csv",
):
    call_command("dedupe", *line.split())
"""


@pytest.mark.sqlite
def test_a_released_database_migrates_and_keeps_its_merges_approvals_and_rules(tmp_path):
    open_release(RELEASE, tmp_path)

    result = manage(tmp_path, "shell", "-c", USE)

    assert result.returncode == 0, result.stderr
    dumped, rules = (json.loads((tmp_path / f"{n}.json").read_bytes()) for n in ("dumped", "rules"))
    # No match rules are stored, so these are proposed from the model, which may have gained fields.
    proposed, earlier = dumped["matching"].pop("fields"), rules["matching"].pop("fields")
    assert all(field in proposed for field in earlier)
    assert dumped == rules
    merged = records(tmp_path / "merged.csv")
    assert list(merged) == ["A1", "B1", "C1", "C2"]
    assert merged["B1"]["title"] == "Buyer"
    restored, before = records(tmp_path / "restored.csv"), records(RELEASE / "before.csv")
    for key in ("A1", "A2"):
        assert restored[key].items() >= before[key].items()
    assert result.stdout.endswith("Call A2; 10.10; Spring (Replied)\n")


@pytest.mark.sqlite
def test_a_file_of_accounts_links_the_contacts_that_the_first_release_imported(tmp_path):
    open_release(RELEASE, tmp_path, WITH_ACCOUNT_IDS)
    (tmp_path / "accounts.csv").write_text("Id,Name,Website\n00417,Nib Ltd,\n00982,Tesk Ltd,\n")

    result = manage(tmp_path, "shell", "-c", LINK)

    assert result.returncode == 0, result.stderr
    linked, restored = records(tmp_path / "linked.csv"), records(tmp_path / "restored.csv")
    assert (linked["A1"]["account"], linked["B1"]["account"]) == ("1", "")
    assert (restored["A1"]["account"], restored["A2"]["account"]) == ("1", "2")
    assert records(tmp_path / "changes.csv") == {}
