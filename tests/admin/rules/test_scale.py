"""Wide models and long histories."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge import CustomField, actions
from crm_merge.models import RuleSet
from tests.admin.rules.driving import Editor, saved, table_of, url
from tests.host import apps
from tests.host.models import Account, Tenant
from tests.host.tools import make, rule

pytestmark = pytest.mark.sqlite_in_ci

NAMES = [f"metric_{number}" for number in range(2000)]


@pytest.fixture
def wide(monkeypatch):
    described = [CustomField(name=name, type="integer") for name in NAMES]
    monkeypatch.setattr(apps, "ACCOUNT_FIELDS", described)


def test_two_thousand_columns_fit_in_a_small_page_and_a_few_form_fields(wide, edit, settings):
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = 30
    editor = edit({}, Account).press("add-rule").fill("search", "metric").press("pick-all")
    editor.press("add-criterion").fill("priority-0-field", "metric 1999")
    editor.fill("search", "metric 1234").press("drop:metric_1234").fill("part-strategy", "sum")
    assert len(editor.response.content) < 150_000

    editor.press("save")

    fields = " ".join(name for name in NAMES if name != "metric_1234")
    assert saved() == rule(fields, "sum", priority=[{"by": "highest", "field": "metric_1999"}])


def test_the_table_of_fields_has_pages_and_a_search(wide, edit):
    editor = edit(rule("metric_1500", "sum"), Account).press("view:fields").press("page:2")
    assert "Fields 101 to 200 of 2,007" in editor.text("#fields-view")

    editor.fill("find", "metric 1500")

    assert table_of(editor.soup.select_one("#editor"))[0][2] == "Rule 1 (Metric 1500)"


def test_queries_do_not_grow_with_rules_fields_versions_merges_or_sets(admin, client, monkeypatch):
    tenant = make(Tenant, name="north")

    def grow(size):
        names = NAMES[: size * 10]
        monkeypatch.setattr(apps, "ACCOUNT_FIELDS", [CustomField(name=name) for name in names])
        strict = rule("email", "fill_if_empty", hold_if_different=True)["rules"]
        for count in range(size + 1):
            rules = [{"fields": [name], "strategy": "append"} for name in names[: count + size]]
            actions.save_rules(Account, {"rules": strict + rules}, name="House", user=admin)
            actions.save_rules(Account, {}, name=f"Spare {count}", activate=False)
        for number in range(size):
            parent = make(Account, tenant=tenant, name=f"Parent {number}")
            extra = dict.fromkeys(names, "x")
            four = [make(Account, tenant=tenant, email=email, extra=extra) for email in "aabc"]
            actions.merge(four[:2], overrides={names[number]: {"value": "typed"}})
            actions.create_set([*four[2:], make(Account, tenant=tenant, parent=parent)])
        assert actions.merge_all(Account, confidence="possible").held >= size

    def count_queries():
        stored = RuleSet.objects.get(is_active=True)
        with CaptureQueriesContext(connection) as queries:
            for address in (
                url("ruleset_changelist"),
                url("ruleset_history", stored.pk),
                url("ruleset_compare", stored.pk) + "?from=1&to=2",
                url("ruleversion_change", stored.versions.get(number=1).pk),
                url("ruleset_shortfalls") + "?model=host.Account",
            ):
                assert client.get(address).status_code == 200
            editor = Editor(client, stored).press("open:default")
            editor.fill("part-strategy", "do_not_merge").press("view:fields").press("view:impact")
            assert "Parent 0" in editor.text("#changed-fields")
            editor.press("try").press("save")
        return len(queries)

    grow(1)
    count_queries()
    grow(1)
    few = count_queries()
    grow(8)

    assert count_queries() == few
