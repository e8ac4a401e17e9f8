"""In a host whose REST framework settings are nothing like ours."""

import json
import os
import subprocess
import sys

import pytest

from tests.api.tools import document
from tests.services import ROOT


@pytest.fixture(scope="module")
def seen():
    environment = {n: v for n, v in os.environ.items() if not n.startswith("CRM_MERGE_")}
    done = subprocess.run(
        [sys.executable, "-m", "tests.api.host_visit"],
        cwd=ROOT,
        env=environment | {"DJANGO_SETTINGS_MODULE": "tests.api.host_settings"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"log": done.stderr}


def test_its_authentication_and_throttling_apply_but_not_its_permissions(seen):
    assert (seen["anonymous"], seen["unpermitted"], seen["throttled"]) == (401, 403, "throttled")


def test_its_formats_parsers_and_paging_do_not_apply(seen):
    added = seen["added"]

    assert (added["id"], added["birthdate"]) == (1, "1990-02-03")
    assert added["created_at"] == "2020-01-02T03:04:00Z"
    assert seen["duplicate"]["code"] == "duplicate"
    assert seen["listed"]["results"] == [added, seen["second"]]
    assert len(seen["merge"]["losers"]) == 1


def test_its_routes_and_schema_stay_its_own(seen):
    assert seen["hosts_route"] == []
    assert seen["hosts_schema"]["info"]["title"] == "The host's"
    assert set(seen["hosts_schema"]["paths"]) == {"/v9/api/friends/", "/v9/openapi/"}
    assert "Warning" not in seen["log"]


def test_our_schema_differs_only_in_its_address_and_authentication(seen):
    ours = seen["our_schema"]

    assert ours["servers"] == [{"url": "/api"}]
    assert ours["paths"].keys() == document()["paths"].keys()
    # The limits of a contact's whole numbers are the database's, and the host's is always SQLite.
    for name, shape in document()["components"]["schemas"].items():
        assert name in ("Contact", "ContactRequest") or ours["components"]["schemas"][name] == shape
    assert ours["paths"]["/sets/"]["get"]["security"] == [{"basicAuth": []}]
