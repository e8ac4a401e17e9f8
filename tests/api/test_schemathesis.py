"""schemathesis against our own schema, on a live server with something of everything.

CRM_MERGE_FUZZ_EXAMPLES makes it a long run, with that many examples of each operation.
"""

import json
import os
import subprocess
import sys

import pytest
from rest_framework.authtoken.models import Token

from crm_merge import actions
from crm_merge.contacts.models import Contact, CustomField
from crm_merge.models import DuplicateSet, Merge, RuleSet, Run, Scan
from crm_merge.standalone.demo import sample
from tests.api.tools import ROOT, operations

pytestmark = pytest.mark.sqlite_in_ci

LONG = int(os.environ.get("CRM_MERGE_FUZZ_EXAMPLES", "0"))

# Whether valid input is accepted is left out: no schema can say which ids or rules make sense.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
    "ignored_auth",
]

CONFIG = """
[dictionaries]
{dictionaries}

[parameters]
"path.model" = {{ dictionary = "models", probability = 0.8 }}
"query.model" = {{ dictionary = "models", probability = 0.8 }}
"query.id" = {{ dictionary = "keys", probability = 0.8 }}
"body.model" = {{ dictionary = "models", probability = 0.9 }}
"body.record" = {{ dictionary = "contacts", probability = 0.8 }}
"body.records[*]" = {{ dictionary = "contacts", probability = 0.9 }}
"""
OF_ONE_KIND = """
[[operations]]
include-path-regex = "^/{kind}/.id."
parameters = {{ "path.id" = {{ dictionary = "{kind}", probability = 0.9 }} }}
"""


def fill(user):
    """The demo's contacts, scanned, with some sets merged. Returns a config with their ids."""
    sample.load()
    CustomField.objects.get_or_create(name="budget", label="Budget", type="decimal")
    actions.scan(Contact)
    actions.merge_all(Contact, dry_run=True, user=user)
    for found in DuplicateSet.objects.filter(confidence="certain").order_by("pk")[:6]:
        actions.merge_many(Contact, [found.member_pks()], user=user)
    actions.save_rules(Contact, {}, name="Plain", activate=False)
    kinds = {"sets": DuplicateSet, "merges": Merge, "runs": Run, "scans": Scan}
    kinds |= {"rule-sets": RuleSet, "contacts": Contact}
    ids = {
        k: list(m.objects.order_by("pk").values_list("pk", flat=True)[:40])
        for k, m in kinds.items()
    }
    lists = ids | {"models": ["contacts.contact"], "keys": list(map(str, ids["contacts"]))}
    dictionaries = "\n".join(f"{k} = {{ values = {json.dumps(v)} }}" for k, v in lists.items())
    return CONFIG.format(dictionaries=dictionaries) + "".join(
        OF_ONE_KIND.format(kind=k) for k in ids
    )


def test_no_request_gets_a_server_error_or_an_undocumented_answer(
    live_server, ana, broker, tmp_path
):
    (tmp_path / "schemathesis.toml").write_text(fill(ana))
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{live_server.url}{ROOT}schema/"),
        f"--header=Authorization: Token {Token.objects.create(user=ana).key}",
        f"--checks={','.join(CHECKS if LONG else CHECKS[:-1])}",
        f"--phases={'examples,coverage,fuzzing' if LONG else 'fuzzing'}",
        f"--max-examples={LONG or 3}",
        *("--seed=1", "--generation-database=none", "--no-shrink", "--no-color"),
        *("--suppress-health-check=all", "--request-timeout=120"),
    ]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert f"Tested: {len(operations())}\n" in done.stdout
