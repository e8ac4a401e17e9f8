"""Histories, subclasses, soft deletion and fields with their own types of value."""

from decimal import Decimal

import pytest
import reversion
from auditlog.models import LogEntry
from django.contrib.auth.models import User
from django.core import checks
from django.urls import reverse
from django.utils import timezone
from djmoney.money import Money
from reversion.models import Version
from safedelete.signals import post_undelete

from crm_merge import actions
from tests.libraries.project import models as m
from tests.libraries.project.tools import column, fresh, held, merged, pair

pytestmark = pytest.mark.django_db


@pytest.fixture
def page(client):
    client.force_login(User.objects.create(username="admin", is_superuser=True))

    def page(route, target):
        response = client.get(reverse(f"crm_merge:{route}", args=[target.pk]))
        assert response.status_code == 200
        return response.text

    return page


def test_no_system_check_objects_to_a_model():
    assert [c for c in checks.run_checks() if c.id.startswith("crm_merge") and c.obj] == []


class TestHistory:
    def test_simple_history_is_added_to_and_never_rewritten(self):
        a, b = pair(m.Tracked)
        order = m.TrackedOrder.objects.create(customer=b)
        with merged(a, b):
            assert b.history.count() == 1
        assert column(order.history.model, "customer_id") == [b.pk, a.pk, b.pk]
        now = {record.pk: record.note for record in m.Tracked.history.as_of(timezone.now())}
        assert now == {a.pk: "", b.pk: "Met"}

    @pytest.mark.parametrize("ignores_raw", [False, True])
    def test_auditlog_records_the_undo_once(self, settings, ignores_raw):
        settings.AUDITLOG_DISABLE_ON_RAW_SAVE = ignores_raw
        a, b = pair(m.Audited)
        with merged(a, b):
            pass
        own, losers = (LogEntry.objects.get_for_object(r).order_by("pk") for r in (a, b))
        assert [entry.changes_dict["note"][1] for entry in own] == ["", "Met", ""]
        assert [entry.get_action_display() for entry in losers] == ["create", "delete", "create"]

    def test_versions_stay_with_their_record_in_spite_of_a_generic_relation(self):
        with reversion.create_revision():
            a, b = pair(m.Versioned)
        with merged(a, b):
            assert sorted(column(Version, "object_id")) == sorted([str(a.pk), str(b.pk)])

    def test_a_history_of_something_else_moves(self):
        a, b = pair(m.Tracked)
        m.CallHistory.objects.create(customer=b)
        with merged(a, b):
            assert column(m.CallHistory, "customer") == [a.pk]

    def test_a_losers_entry_in_a_search_index_goes_with_it(self):
        a, b = pair(m.Tracked)
        m.TrackedSearchIndex.objects.create(customer=b, words="ann met")
        with merged(a, b):
            assert not m.TrackedSearchIndex.objects.exists()


class TestSubclasses:
    def test_values_and_children_of_the_subclass_follow_the_survivor(self):
        own = {"terms": "30 days", "number": "C1", "do_not_email": True, "api_token": "t"}
        a, b = pair(m.Client, second=own)
        for client, name in ((a, "Roof"), (b, "Roof"), (b, "Wall")):
            m.Project.objects.create(client=client, name=name)
        with merged(a, b):
            assert m.Client.objects.values(*own).get() == own | {"api_token": ""}
            assert column(m.Project, "client") == [a.pk] * 2
            assert (a.history.latest().note, a.history.latest().terms) == ("Met", "30 days")
            assert b.history.latest().history_type == "-"
        assert (a.history.latest().terms, b.history.latest().history_type) == ("", "+")

    def test_a_subclass_of_a_subclass(self):
        a, b = pair(m.KeyClient, second={"terms": "30 days", "manager": "Bo"})
        plain, client = m.Party.objects.create(), m.Client.objects.create(number="C1")
        with merged(a, b, plain, client):
            (only,) = m.Party.objects.all()
            assert (only.terms, only.manager, only.number) == ("30 days", "Bo", "C1")

    def test_a_dropped_value_is_shown_and_a_person_can_keep_it(self, page):
        a, b = pair(m.Client, {"terms": "60 days"}, {"terms": "30 days"})
        found = actions.create_set([a, b])
        assert "Terms (client) drops “30 days”." in page("set", found)
        with merged(a, b, collisions={"client": {"keep": [b.pk]}}):
            assert fresh(a).terms == "30 days"
        done = actions.merge([a, b])
        assert "Client" in page("merge", done) + page("undo", done)

    def test_a_dropped_amount_waits_for_a_person(self):
        a, b = pair(m.Client, {"credit": Decimal(5)}, {"credit": Decimal(900)})
        assert [p.field for p in actions.preview([a, b]).related.needs_person] == ["credit"]

    def test_undo_keeps_a_later_edit(self):
        a, b = pair(m.Client, second={"terms": "30 days", "number": "C1"})
        done = actions.merge([a, b], survivor=a)
        m.Client.objects.update(terms="Cash")
        actions.undo(done)
        assert list(m.Client.objects.order_by("pk").values_list("terms", "number")) == [
            ("Cash", None),
            ("30 days", "C1"),
        ]

    def test_a_losers_login_is_neither_taken_nor_dropped(self):
        login = User.objects.create(username="bo")
        assert held(*pair(m.Client, second={"login": login})) == ["subclass"]

    def test_different_subclasses_hold_the_set(self):
        assert held(m.Vendor.objects.create(), m.Client.objects.create()) == ["subclass"]

    def test_a_registered_subclass_is_merged_as_itself(self):
        pair(m.Vendor)
        assert held(*m.Party.objects.non_polymorphic()) == ["subclass"]


class TestSoftDeletion:
    def test_a_deleted_child_moves_and_stays_deleted(self):
        a, b = pair(m.Safe)
        m.SafeOrder.objects.create(customer=b).delete()
        revived = []
        post_undelete.connect(receiver := lambda **_: revived.append(1), sender=m.SafeOrder)
        with merged(a, b):
            assert (column(m.SafeOrder, "customer"), m.SafeOrder.objects.count()) == ([a.pk], 0)
        post_undelete.disconnect(receiver, sender=m.SafeOrder)
        assert not revived

    def test_a_flag_neither_passes_to_the_survivor_nor_hides_a_live_record(self):
        a, b = pair(m.Flagged, second={"deleted_at": timezone.now()})
        assert held(b, a) == ["survivor_deleted"]
        with merged(a, b):
            assert fresh(a).deleted_at is None


class TestValues:
    def test_several_countries_are_shown_by_name(self, page):
        a, b = pair(m.Exporter, second={"markets": ["DE", "FR"]})
        assert "Germany, France" in page("set", actions.create_set([a, b]))

    @pytest.mark.parametrize("typed", [["AT", "CH"], "AT,CH"])
    def test_several_countries_can_be_typed(self, typed):
        a, b = pair(m.Exporter, second={"home": "NZ", "limit": Money(500, "JPY")})
        with merged(a, b, overrides={"markets": {"value": typed}}):
            a = fresh(a)
            assert (list(a.markets), a.home, a.limit) == (["AT", "CH"], "NZ", Money(500, "JPY"))

    def test_a_value_that_no_undo_could_restore_holds_the_set(self):
        assert held(*pair(m.Team, second={"colours": {"red"}})) == ["not_undoable"]


@pytest.mark.parametrize("choices", [{}, {"seat": "keep_survivor"}])
def test_a_colliding_child_that_is_a_registered_record_is_never_deleted(choices):
    a, b = pair(m.Team)
    for team in (a, b):
        m.Seat.objects.create(team=team, name="Chair")
    assert held(a, b, collisions=choices) == ["blocked"]
