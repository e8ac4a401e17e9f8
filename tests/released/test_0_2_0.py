"""What release 0.2.0 stored opens, whole, in this code.

Its folder's files are never edited. `make_sample.py`, at that release, says what they hold.
"""

import json
from pathlib import Path

import pytest

from tests.released.tools import open_release, records
from tests.standalone.project import manage

pytestmark = pytest.mark.sqlite

RELEASE = Path(__file__).with_name("0.2.0")
KINDS = ("accounts", "contacts", "leads")
USE = """
import json
from pathlib import Path
from django.contrib.auth.models import User
from django.core.management import call_command
from crm_merge import actions
from crm_merge.contacts.models import Activity, CampaignMembership, Contact
from crm_merge.models import DuplicateSet, Merge
from crm_merge.schedules.models import Schedule

def dedupe(line, **options):
    call_command("dedupe", *line.split(), **options)

def export(folder, *more):
    Path(folder).mkdir()
    for name in ("account", "contact", "lead"):
        dedupe(f"export contacts --model contacts.{name.title()} --out {folder}/{name}s.csv")
    for name in more:
        dedupe(f"export {name} --out {folder}/{name}.csv")

call_command("migrate", verbosity=0)
export("opened", "merges")
with open("dumped.json", "w", encoding="utf-8") as file:
    dedupe("rules dump", stdout=file)
ben, schedule = User.objects.get(username="ben"), Schedule.objects.get()
sets, merges = DuplicateSet.objects.order_by("pk"), Merge.objects.order_by("pk")
assigned, dismissed = sets.get(assigned_to=ben), sets.filter(state="dismissed")
choices = [actions.saved_choices(one, user=ben) for one in sets.filter(state="open")]
found = {
    "merges": [[merge.kind, bool(merge.undone_at)] for merge in merges],
    "comments": [[one.user.username, one.text] for one in actions.comments(assigned)],
    "dismissed": [[s.decided_by.username, s.dismissal_reason] for s in dismissed],
    "chosen": [Contact.objects.get(pk=one["survivor"]).external_id for one in choices if one],
    "schedule": [schedule.name, schedule.action, schedule.where, schedule.user.username],
}

dedupe("undo --import last")
dedupe("undo --clean-up 1")
for merge in merges.filter(undone_at=None).reverse():
    dedupe(f"undo --merge {merge.pk}")
export("restored")
found["calls"] = {a.subject: (a.contact or a.lead).external_id for a in Activity.objects.all()}
found["deal"] = str(Contact.objects.get(external_id="A2").opportunities.get().amount)
found["campaign"] = dict(CampaignMembership.objects.values_list("contact__external_id", "status"))

dedupe("scan")
dedupe("merge --all")
export("merged")
Path("found.json").write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A copy of the release's folder, after `USE` has run in it."""
    open_release(RELEASE, folder := tmp_path_factory.mktemp("release"))
    result = manage(folder, "shell", "-c", USE)
    assert result.returncode == 0, result.stderr
    return folder


def read(path):
    return json.loads(path.read_bytes())


def assert_holds(now, then, by="external_id", but=()):
    """Assert that an export has an earlier one's rows and cells. It may have more columns."""
    now, then = records(now, by), records(then, by)
    assert list(now) == list(then) != []
    for key, row in then.items():
        names = row.keys() - but
        assert {name: now[key][name] for name in names} == {name: row[name] for name in names}


def test_its_records_rules_and_history_open_unchanged(used):
    for kind in KINDS:
        assert_holds(used / "opened" / f"{kind}.csv", RELEASE / "stored" / f"{kind}.csv")
    assert_holds(used / "opened" / "merges.csv", RELEASE / "stored" / "merges.csv", by="old_id")
    assert read(used / "dumped.json") == read(RELEASE / "rules.json")
    assert read(used / "found.json")["merges"] == [
        *(["merge", False], ["merge", True]),
        *(["convert", False], ["link", False], ["merge", False]),
    ]


def test_its_reviewers_work_and_its_schedule_are_kept(used):
    found = read(used / "found.json")

    assert found["comments"] == [["ana", "Ilan has changed jobs."]]
    assert found["dismissed"] == [["ben", "same household"]]
    assert found["chosen"] == ["E2"]
    assert found["schedule"] == ["Nightly", "clean_up", [{"field": "source", "in": ["crm"]}], "ana"]


def test_its_import_clean_up_link_conversion_and_merge_can_be_undone(used):
    for kind in KINDS:
        name = f"{kind}.csv"
        assert_holds(used / "restored" / name, RELEASE / "before" / name, but={"updated_at"})
    found = read(used / "found.json")
    assert found["calls"] == {"Call A2": "A2", "Call L1": "L1"}
    assert found["deal"] == "10.10"
    assert found["campaign"] == {"A1": "Sent", "A2": "Replied"}


def test_its_approval_is_merged_and_its_dismissed_and_undone_pairs_are_not(used):
    merged = records(used / "merged" / "contacts.csv")

    assert list(merged) == ["A1", "A2", "B1", "C1", "C2", "D1", "D2", "E1", "F1", "G1"]
    assert (merged["B1"]["title"], merged["B1"]["phone"]) == ("Buyer", "'+12025550188")
