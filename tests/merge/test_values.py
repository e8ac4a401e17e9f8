"""What the merged record holds."""

import uuid
from dataclasses import FrozenInstanceError
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
from django.db.models import JSONField, Value

from crm_merge import MergeRefused, actions
from crm_merge.queries.plans import merge_details
from merge_rules import InvalidRules
from tests.host import models as m
from tests.host.tools import dump, fresh, held, make, merged, refused, rule

EVERY_TYPE = {
    "email": "b@example.com",
    "status": "vip",
    "score": 0,
    "consent": False,
    "balance": Decimal("123456.70"),
    "ratio": 0.1 + 0.2,
    "starts": date(1, 1, 1),
    "seen_at": datetime(2024, 2, 29, 23, 59, 59, 999_999, UTC),
    "calls_at": time(1, 2, 3, 4),
    "talked": timedelta(days=-1, microseconds=1),
    "token": uuid.UUID(int=7),
    "ip": "2001:db8::1",
    "data": {"b": [1, 1.5, None, "é\n"], "a": {"$": ["date", "not one"]}},
    "blob": b"\x00\xff'%s",
    "photo": "faces/b.png",
    "colour": m.Colour(1, 2),
}


def edit(record, **values):
    type(record)._default_manager.filter(pk=record.pk).update(**values)


@pytest.mark.parametrize(("name", "value"), EVERY_TYPE.items())
def test_a_value_of_any_type_fills_a_gap_and_comes_back_exactly(a, b, name, value):
    edit(b, **{name: value})
    with merged(a, b) as plan:
        assert getattr(fresh(a), name) == plan.values[name] == value
        assert plan.decisions[name].outcome == "filled"


def test_the_saved_record_equals_the_preview_in_every_field(a, b):
    edit(b, **EVERY_TYPE)
    with merged(a, b, rules={"default": {"strategy": "always_replace"}}) as plan:
        saved = m.Customer.objects.values(*plan.values).get()
        assert saved == plan.values


@pytest.mark.parametrize("holder", [0, 1])
def test_json_null_and_sql_null_stay_apart(a, b, holder):
    edit((a, b)[holder], data=Value(None, JSONField()))
    with merged(a, b, overrides={"data": {"value": {"x": 1}}}):
        assert fresh(a).data == {"x": 1}


def test_blanks_fill_and_zero_is_not_blank(a, b):
    edit(a, score=0)
    edit(b, phone="555-0101", consent=False, score=7)
    with merged(a, b) as plan:
        assert (fresh(a).phone, fresh(a).consent, fresh(a).score) == ("555-0101", False, 0)
        assert plan.decisions["score"].discarded == [7]


@pytest.mark.parametrize("survivor", [0, 1])
def test_a_choice_is_kept_whoever_survives(a, b, survivor):
    edit(a, title="Buyer")
    edit(b, title="Director")
    with merged(a, b, survivor=(a, b)[survivor], overrides={"title": {"from": b}}):
        assert m.Customer.objects.get().title == "Director"


@pytest.mark.parametrize("opted_out", [0, 1])
def test_an_opt_out_survives_a_bulk_merge(a, b, opted_out):
    edit((a, b)[opted_out], opt_out=True)
    actions.merge_many(m.Customer, [[a.pk, b.pk]])
    assert m.Customer.objects.get().opt_out


def test_only_a_logged_choice_lifts_an_opt_out(a, b):
    edit(b, opt_out=True)
    merge = actions.merge([a, b], overrides={"opt_out": {"value": False}})
    details = merge_details(merge)
    assert not fresh(a).opt_out
    assert details.choices["overrides"] == {"opt_out": {"value": False}}
    assert (details.reasons["opt_out"][0], details.dropped["opt_out"]) == ("chosen", [True])


def test_a_unique_value_can_move(a, b):
    edit(a, email="a@example.com")
    edit(b, email="b@example.com")
    with merged(a, b, overrides={"email": {"from": b}}):
        assert fresh(a).email == "b@example.com"


def test_a_generated_field_is_worked_out_afresh_and_can_be_ranked_by(a, b):
    rules = rule("name", "always_replace", priority=[{"by": "highest", "field": "shouted"}])
    with merged(a, b, rules=rules) as plan:
        assert fresh(a).shouted == "ANNIE"
        assert "shouted" not in plan.values


def test_an_excluded_field_is_neither_shown_nor_merged(a, b):
    edit(b, password="hunter2")
    with merged(a, b) as plan:
        assert fresh(a).password == ""
        assert "hunter2" not in repr([plan.values, plan.records, plan.outline])


@pytest.mark.parametrize(
    ("name", "values", "average"),
    [("score", (2, 3), 3), ("score", (-2, -3), -3), ("balance", ("0.02", "0.03"), Decimal("0.03"))],
)
def test_an_average_is_rounded_half_up_before_the_preview(a, b, name, values, average):
    for record, value in zip((a, b), values, strict=True):
        edit(record, **{name: value})
    with merged(a, b, rules=rule(name, "average")) as plan:
        assert getattr(fresh(a), name) == plan.decisions[name].value == average


def test_a_typed_value_takes_its_fields_type(a, b):
    typed = {"score": "12", "balance": "1.005", "starts": "2024-03-01", "phone": " "}
    with merged(a, b, overrides={name: {"value": v} for name, v in typed.items()}) as plan:
        assert [plan.values[name] for name in typed] == [12, Decimal("1.01"), date(2024, 3, 1), ""]


def test_the_created_time_moves_only_under_a_rule_that_names_it(a, b):
    with merged(b, a, rules={"default": {"strategy": "always_replace"}}):
        assert fresh(b).created_at == b.created_at
    with merged(b, a, rules=rule("created_at", "min")):
        assert fresh(b).created_at == a.created_at


class TestAMergeDoesNotMakeOldDataLookNew:
    LATEST = {
        "default": {
            "strategy": "always_replace",
            "priority": [{"by": "highest", "field": "updated_at"}],
        }
    }

    @pytest.fixture(autouse=True)
    def _merged_long_after_their_last_edits(self, a, b, c):
        for record, year in ((a, 2001), (b, 2003), (c, 2004)):
            edit(record, title=str(year), updated_at=datetime(year, 1, 1, tzinfo=UTC))
        actions.merge([a, b], survivor=a, rules=self.LATEST)

    def winner(self, a, c):
        return actions.preview([a, c], rules=self.LATEST).values["title"]

    def test_the_column_itself_shows_the_change(self, a):
        assert fresh(a).updated_at.year > 2004

    def test_a_record_edited_after_the_members_outranks_the_survivor(self, a, c):
        assert self.winner(a, c) == "2004"

    def test_the_survivor_ranks_by_its_latest_member(self, a, c):
        edit(c, updated_at=datetime(2002, 1, 1, tzinfo=UTC))
        assert self.winner(a, c) == "2003"

    def test_it_holds_through_a_further_merge(self, a, c):
        old = make(m.Customer, phone="1")
        edit(old, updated_at=datetime(2000, 1, 1, tzinfo=UTC))
        actions.merge([a, old], survivor=a, rules=self.LATEST)
        assert self.winner(a, c) == "2004"

    def test_an_edit_makes_the_survivor_new(self, a, c):
        fresh(a).save()
        assert self.winner(a, c) == "2003"


class TestAnInvalidResultIsHeld:
    def test_a_check_constraint(self, a, b):
        edit(a, starts=date(2024, 1, 1))
        edit(b, ends=date(2020, 1, 1))
        assert held(a, b) == [("invalid", "ends")]

    def test_a_unique_value_that_another_record_has(self, a, b, c):
        edit(c, email="c@example.com")
        assert held(a, b, overrides={"email": {"value": "c@example.com"}}) == [("invalid", "email")]

    @pytest.mark.parametrize(("name", "value"), [("score", 600), ("balance", "900000")])
    def test_a_sum_out_of_range(self, a, b, name, value):
        m.Customer.objects.update(**{name: value})
        assert held(a, b, rules=rule(name, "sum")) == [("invalid", name)]

    def test_a_join_that_outgrows_its_column(self, a, b):
        m.Customer.objects.update(title="x" * 20)
        assert held(a, b, rules=rule("title", "append")) == [("too_long", "title")]

    @pytest.mark.parametrize(
        ("name", "value", "code"),
        [
            ("status", "gold", "invalid"),
            ("email", "nobody", "invalid"),
            ("opt_out", None, "invalid"),
            ("label", 999, "invalid"),
            ("score", "many", "bad_override"),
            ("score", [1], "bad_override"),
            ("starts", 5, "bad_override"),
            ("name", "a\0b", "bad_override"),
            ("password", "x", "bad_override"),
            ("updated_at", "2020-01-01", "bad_override"),
        ],
    )
    def test_a_typed_value(self, a, b, name, value, code):
        assert held(a, b, overrides={name: {"value": value}}) == [(code, name)]

    def test_the_models_own_clean(self):
        assert held(make(m.Person, least=5), make(m.Person, most=2)) == [("invalid", "most")]

    def test_but_not_for_what_was_already_stored(self, a, b):
        edit(b, email="not an address", status="legacy")
        with merged(a, b):
            assert (fresh(a).email, fresh(a).status) == ("not an address", "legacy")

    def test_in_bulk_the_others_merge_and_the_field_is_named(self, a, b, c):
        edit(a, starts=date(2024, 1, 1))
        edit(b, ends=date(2020, 1, 1))
        run = actions.merge_many(m.Customer, [[a.pk, b.pk], [c.pk, make(m.Customer).pk]])
        assert (run.merged, run.held) == (1, 1)
        assert run.entries.get().duplicate_set.problems[0]["field"] == "ends"


class TestRulesThatDoNotFit:
    def test_a_rule_for_a_field_that_has_gone_holds_the_merge(self, a, b):
        assert held(a, b, rules=rule("fax", "fill_if_empty")) == [("unknown_field", "fax")]

    def test_a_sum_of_text_holds_the_merge(self, a, b):
        assert ("invalid_rule", "name") in held(a, b, rules=rule("name", "sum"))

    def test_a_malformed_document_is_an_error(self, a, b):
        with pytest.raises(InvalidRules, match="newest"):
            actions.preview([a, b], rules=rule("name", "newest"))


class TestTheFingerprint:
    def test_a_changed_result_stops_the_merge_and_shows_the_difference(self, a, b):
        shown = actions.preview([a, b], survivor=a)
        edit(b, phone="555-0101", name="Anne")
        refusal = refused(a, b, fingerprint=shown.fingerprint)
        changes = refusal.plan.changes_since(shown.outline)
        assert refusal.code == "stale"
        assert [(c.kind, c.field, c.before, c.after) for c in changes] == [
            ("value", "phone", None, "555-0101"),
            ("dropped", "name", ["Annie"], ["Anne"]),
        ]

    def test_it_ignores_timestamps_child_counts_and_rules_with_the_same_outcome(self, a, b):
        shown = actions.preview([a, b])
        b.save()
        make(m.Note, customer=b)
        assert actions.preview([b, a], rules={}).fingerprint == shown.fingerprint

    def test_it_covers_the_survivor(self, a, b):
        edit(b, name=a.name)
        assert len({actions.preview([a, b], survivor=s).fingerprint for s in (a, b)}) == 2


class TestRequestsThatMakeNoSense:
    def test_a_record_is_not_merged_with_itself(self, a):
        make(m.Note, customer=a)
        assert str(refused(a, a)) == "A record cannot be merged with itself."

    def test_each_has_its_own_code(self, a, b, c, settings):
        assert refused(a).code == "too_few"
        assert refused(a, make(m.Person)).code == "mixed_models"
        assert refused(a, m.Customer()).code == "missing"
        assert refused(a, m.Customer(pk=c.pk + 1)).code == "missing"
        assert refused(a, b, survivor=c).code == "bad_survivor"
        settings.CRM_MERGE = {"MAX_SET_SIZE": 2}
        assert refused(a, b, c).code == "too_many"

    def test_an_unregistered_model_is_named(self):
        with pytest.raises(LookupError, match=r"host\.Label is not registered"):
            actions.preview([make(m.Label), make(m.Label)])


class TestARepeatedRequest:
    def test_it_returns_the_first_merge(self, a, b):
        choice = {"overrides": {"name": {"from": b}}}
        first = actions.merge([a, b], **choice)
        after = dump()
        assert actions.merge([b, a], **choice) == first
        assert actions.merge([a, b], fingerprint=first.fingerprint) == first
        assert dump() == after

    @pytest.mark.parametrize(
        "other", [{"fingerprint": "0" * 64}, {"overrides": {"name": {"value": "Nan"}}}]
    )
    def test_one_that_wants_another_outcome_is_told_it_came_too_late(self, a, b, other):
        actions.merge([a, b])
        with pytest.raises(
            MergeRefused, match=f"{b.pk} has already been merged into record {a.pk}"
        ):
            actions.merge([a, b], **other)


def test_a_plan_cannot_be_changed(a, b):
    plan = actions.preview([a, b])

    with pytest.raises(FrozenInstanceError):
        plan.survivor = b.pk


def test_the_outline_hides_secrets_in_a_json_field(a, b):
    edit(a, data={"api_key": "hunter2", "plan": "gold"})
    edit(b, data={"api_key": "hunter3", "plan": "silver"})

    outline = actions.preview([a, b]).outline

    assert "hunter" not in outline
    assert "gold" in outline
    assert "silver" in outline
