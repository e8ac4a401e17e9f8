"""A merge shows no secret, and gives nobody a right that Django's permissions do not."""

import io

import pytest
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.test import Client

from crm_merge import MergeRefused, actions
from crm_merge.contacts.models import Contact, CustomField
from tests.host.tools import PERMISSIONS, fresh, held, make, make_user, merged, rule
from tests.host.topics.roles import Operator, Supporter, SupporterToken
from tests.rules.tools import records
from tests.views.tools import Page, url

pytestmark = pytest.mark.django_db


@pytest.fixture
def ana():
    return make_user("ana", *PERMISSIONS)


def granted(user, *codenames):
    user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
    return User.objects.get(pk=user.pk)


def browser(user):
    client = Client()
    client.force_login(user)
    return client


def command(*arguments):
    call_command("dedupe", *map(str, arguments), stdout=(output := io.StringIO()))
    return output.getvalue()


def test_no_page_route_or_export_has_a_secret_and_colliding_tokens_can_still_be_settled(
    ana, tmp_path
):
    a, b = records(
        {"last_name": "Voss", "api_token": "sesame-a"},
        {"api_token": "sesame-b", "settings": {"mail": [{"api_key": "sesame-c"}]}},
    )
    make(SupporterToken, key="sesame-1", supporter=a, scope="read")
    make(SupporterToken, key="sesame-2", supporter=b, scope="write")
    found, client = actions.create_set([a, b]), browser(granted(ana, "change_supportertoken"))

    page = Page.get(client, url("set", found))
    plan = client.post(f"/dedupe/api/sets/{found.pk}/preview/", {}, "application/json")
    seen = [page.html, plan.text]
    for what in ("contacts", "sets"):
        command("export", what, "--model", "host.Supporter", "--out", tmp_path / f"{what}.csv")
        seen.append((tmp_path / f"{what}.csv").read_text())
    (theirs,) = [r for r in plan.json()["collisions"][0]["rows"] if r["values"]["scope"] == "write"]
    body = {"collisions": {"token": {"keep": [theirs["id"]]}}}
    done = client.post(f"/dedupe/api/sets/{found.pk}/merge/", body, "application/json")
    merge = done.json()["id"]
    for route in (f"history/{merge}/", f"history/{merge}/undo/", f"api/merges/{merge}/undo/"):
        seen.append(client.get(f"/dedupe/{route}").text)

    assert all("Voss" in text or "records" in text for text in seen)
    assert not any("sesame" in text for text in [*seen, done.text])
    assert (fresh(a).api_token, SupporterToken.objects.get().key) == ("sesame-a", "sesame-2")


def test_a_secret_is_not_merged_by_a_default_a_rule_or_an_override():
    a, b = records({}, {"api_token": "sesame"})

    for rules in (None, rule("api_token", "always_replace")):
        with merged(a, b, rules=rules):
            assert fresh(a).api_token == ""
    assert held(a, b, overrides={"api_token": {"from": b}}) == [("bad_override", "api_token")]


def test_no_rule_can_probe_a_secret():
    rules = {"where": [{"field": "api_token", "contains": "s"}]}

    assert ("unknown_field", "api_token") in held(*records({}, {}), rules=rules)


def test_a_secret_among_custom_fields_stays_with_its_record():
    CustomField.objects.create(name="portal_password", label="Portal password")
    custom = {"portal_password": "sesame", "ACCESS_TOKEN": "sesame", "size": "L"}
    a, b = records({}, {"custom": custom}, model=Contact)

    assert "sesame" not in repr(actions.preview([a, b]).decisions)
    actions.merge([a, b], survivor=a)
    assert fresh(a).custom == {"size": "L"}


def test_the_survivor_keeps_its_own_rights_under_any_default():
    a, b = records(
        {"username": "a"}, {"username": "b", "is_superuser": True, "password": "x"}, model=Operator
    )
    theirs = {"strategy": "always_replace", "priority": [{"by": "highest", "field": "id"}]}

    with merged(a, b, rules={"default": theirs}):
        assert (fresh(a).username, fresh(a).is_superuser, fresh(a).password) == ("a", False, "")


def test_merging_logins_takes_djangos_permissions_to_change_and_delete_them(ana):
    a, b = records({"username": "a"}, {"username": "b", "is_superuser": True}, model=Operator)
    choice = {"overrides": {"is_superuser": {"from": b}}}

    assert held(a, b, user=ana, **choice) == [("permission", None)] * 2
    assert held(a, b, user=granted(ana, "change_operator"), **choice) == [("permission", None)]
    with merged(a, b, user=granted(ana, "delete_operator"), **choice):
        assert fresh(a).is_superuser


def test_a_right_a_login_or_a_token_is_gained_only_with_the_permission_for_it(ana):
    a, b, c, d = records({}, {"is_admin": True}, {"account": ana}, {})
    make(SupporterToken, key="sesame", supporter=d)

    assert held(a, b, user=ana, overrides={"is_admin": {"from": b}}) == [("permission", "is_admin")]
    assert held(a, b, user=ana, rules=rule("is_admin", "any_true")) == [("permission", "is_admin")]
    assert held(a, c, user=ana) == [("permission", "account")]
    assert held(a, d, user=ana) == [("permission", "token")]
    ana = granted(ana, "change_supporter", "change_supportertoken")
    with merged(a, c, d, user=ana):
        assert (fresh(a).account, SupporterToken.objects.get().supporter) == (ana, a)


def test_a_reviewer_picks_values_but_types_one_only_with_the_permission_to_change(ana):
    a, b = records({"job_title": "Buyer"}, {"job_title": "Chair"})
    found, typed = actions.create_set([a, b]), {"job_title": {"value": "Owner"}}

    assert held(a, b, user=ana, overrides=typed) == [("permission", "job_title")]
    with pytest.raises(MergeRefused, match=r"host\.change_supporter"):
        actions.approve(found, user=ana, overrides=typed)
    page = Page.get(browser(ana), url("set", found))
    assert "Edit Job title" not in page.html
    assert page.pick("Job title", "Chair").result("Job title") == "Chair"

    page = Page.get(browser(granted(ana, "change_supporter")), url("set", found))
    assert page.type("Job title", "Owner").result("Job title") == "Owner"


def test_an_approval_counts_by_the_approvers_permissions_and_not_the_runs(ana):
    a, b = records({}, {})
    editor = granted(make_user("ed", "merge"), "change_supporter")
    typed = {"job_title": {"value": "Owner"}}
    actions.approve(actions.create_set([a, b]), overrides=typed, user=editor)

    assert actions.merge_all(Supporter, user=ana, dry_run=True).merged == 1
    assert actions.merge_all(Supporter, user=ana).merged == 1
    assert fresh(a).job_title == "Owner"


@pytest.mark.parametrize("typed", [True, False])
def test_nobody_overrides_a_field_that_is_not_editable(typed):
    a, b = records({"reference": "A"}, {"reference": "B"})
    choice = {"value": "C"} if typed else {"from": b}

    assert held(a, b, overrides={"reference": choice}) == [("bad_override", "reference")]


def test_inspect_gives_each_role_and_why():
    lines = [
        " ".join(line.split())
        for line in command("inspect", "--model", "host.Supporter").splitlines()
    ]

    assert "api_token secret It is named like a token or a key." in lines
    assert "do_not_email opt_out It is named like an opt-out." in lines
    assert "visits plain" in lines
    assert any(line.startswith("billing_city group:billing address, city Its") for line in lines)
    assert any(line.startswith("token privilege Its rows hold a token") for line in lines)
    everything = " ".join(command("inspect").split())
    assert "token plain It is set explicitly." in everything
    assert "contacts.Contact" in everything
