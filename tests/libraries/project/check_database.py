"""Triggers, views, keys, types and collations that Django's metadata does not show."""

import pytest
from django.db import connection

from crm_merge import actions
from tests.libraries.project import models as m
from tests.libraries.project.tools import column, fresh, held, merge, merged, pair, run_sql

pytestmark = pytest.mark.django_db
ON_POSTGRESQL = connection.vendor == "postgresql"
postgresql = pytest.mark.skipif(not ON_POSTGRESQL, reason="Needs PostgreSQL.")


@pytest.fixture(autouse=True)
def _grouped_view(db):
    run_sql(
        "CREATE VIEW project_report AS "
        "SELECT shopper_id, count(*) AS sales FROM project_sale GROUP BY shopper_id"
    )


def trigger(event, table, body):
    name, when = f"on_{event}_{table}", f"AFTER {event} ON project_{table} FOR EACH ROW"
    if not ON_POSTGRESQL:
        return run_sql(f"CREATE TRIGGER {name} {when} BEGIN {body}; END")
    return run_sql(
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN {body}; RETURN NULL; END $$",
        f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()",
    )


def count_sales(rise, fall):
    trigger("insert", "sale", rise)
    trigger("delete", "sale", fall)
    trigger("update", "sale", f"{fall}; {rise}")


def shoppers(*sales):
    records = pair(m.Shopper)
    for shopper, count in zip(records, sales, strict=True):
        for _ in range(count):
            m.Sale.objects.create(shopper=shopper)
    return records


FALL = "UPDATE project_total SET sales = sales - 1 WHERE shopper_id = OLD.shopper_id"
NEW_TOTAL = "INSERT INTO project_total (shopper_id, sales) VALUES"


def totals_made_with_the_shopper():
    trigger("insert", "shopper", f"{NEW_TOTAL} (NEW.id, 0)")
    count_sales(
        "UPDATE project_total SET sales = sales + 1 WHERE shopper_id = NEW.shopper_id", FALL
    )


def totals_made_with_the_first_sale():
    again = "ON CONFLICT (shopper_id) DO UPDATE SET sales = project_total.sales + 1"
    count_sales(f"{NEW_TOTAL} (NEW.shopper_id, 1) {again}", FALL)


def test_a_view_follows_by_itself():
    a, b = shoppers(1, 2)
    with merged(a, b) as plan:
        assert list(m.Report.objects.values_list()) == [(a.pk, 3)]
    assert [relation.name for relation in plan.related.staying] == ["report"]


@pytest.mark.parametrize("set_up", [totals_made_with_the_shopper, totals_made_with_the_first_sale])
def test_a_summary_is_right_after_merge_and_undo(set_up):
    set_up()
    a, b = shoppers(1, 2)
    with merged(a, b):
        assert list(m.Total.objects.values_list("shopper", "sales")) == [(a.pk, 3)]
    done = merge(a, b)
    m.Sale.objects.latest("pk").delete()
    actions.undo(done)
    assert column(m.Total, "sales") == [1, 1]


def test_a_summary_that_only_the_loser_has_is_not_counted_twice():
    totals_made_with_the_first_sale()
    done = merge(*shoppers(0, 2))
    assert column(m.Total, "sales") == [2]
    actions.undo(done)
    assert column(m.Total, "sales") == [0, 2]


def test_what_a_person_wrote_in_a_summary_still_needs_a_choice():
    totals_made_with_the_shopper()
    a, b = shoppers(1, 2)
    m.Total.objects.filter(shopper=b).update(remark="Pays late")
    assert held(a, b) == ["collision"]


def test_a_row_that_a_trigger_makes_for_each_record_comes_back_as_it_was():
    trigger("insert", "shopper", f"{NEW_TOTAL} (NEW.id, 0)")
    a, b = shoppers(0, 0)
    m.Total.objects.filter(shopper=b).update(remark="Pays late")
    with merged(a, b, collisions={"total": {"keep": [b.pk]}}):
        assert column(m.Total, "remark") == ["Pays late"]


def test_a_count_on_the_record_itself():
    change = "UPDATE project_shopper SET sale_count = sale_count {} 1 WHERE id = {}.shopper_id"
    count_sales(change.format("+", "NEW"), change.format("-", "OLD"))
    a, b = shoppers(1, 2)
    with merged(a, b):
        assert fresh(a).sale_count == 3


def test_a_log_that_triggers_fill_is_not_rewritten():
    trigger("insert", "shopper", "INSERT INTO project_trail (shopper_id) VALUES (NEW.id)")
    a, b = shoppers(0, 1)
    with merged(a, b, without=[m.Trail]):
        assert column(m.Trail, "shopper") == [a.pk, b.pk]
    assert column(m.Trail, "shopper") == [a.pk, b.pk, b.pk]


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE", "ON DELETE SET NULL"])
def test_rows_of_a_table_without_a_model_hold_the_set(action):
    run_sql(f"CREATE TABLE vouchers (owner bigint REFERENCES project_shopper (id) {action})")
    a, b = shoppers(0, 0)
    run_sql(f"INSERT INTO vouchers VALUES ({b.pk})")
    assert held(a, b) == ["not_undoable"]
    with merged(b, a):
        assert column(m.Shopper, "pk") == [b.pk]


def test_a_trigger_that_deletes_for_good_holds_the_set():
    run_sql("CREATE TABLE vouchers (owner bigint)")
    trigger("delete", "shopper", "DELETE FROM vouchers WHERE owner = OLD.id")
    assert held(*shoppers(0, 0)) == ["not_undoable"]


@postgresql
def test_an_enum_and_a_key_that_is_generated_always():
    run_sql(
        "CREATE TYPE tier AS ENUM ('gold', 'iron')",
        "ALTER TABLE project_shopper ALTER tier TYPE tier USING tier::tier",
        "ALTER TABLE project_shopper ALTER id SET GENERATED ALWAYS",
        "ALTER TABLE project_nickname ALTER id SET GENERATED ALWAYS",
    )
    a, b = pair(m.Shopper, second={"tier": "gold"})
    for shopper in (a, b):
        m.Nickname.objects.create(shopper=shopper, name="Annie")
    with merged(a, b):
        assert (fresh(a).tier, m.Nickname.objects.count()) == ("gold", 1)


def ignore_case(*columns):
    run_sql(
        "CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        *(f"ALTER TABLE project_{t} ALTER {c} TYPE varchar(80) COLLATE ci" for t, c in columns),
    )


@postgresql
def test_children_that_collide_under_a_collation_are_seen():
    ignore_case(("nickname", "name"))
    a, b = shoppers(0, 0)
    for shopper, name in ((a, "Annie"), (b, "ANNIE"), (b, "Nan")):
        m.Nickname.objects.create(shopper=shopper, name=name)
    assert held(a, b) == ["collision"]
    with merged(a, b, collisions={"nickname": "keep_survivor"}):
        assert column(m.Nickname, "name") == ["Annie", "Nan"]


@postgresql
def test_a_child_may_spell_its_parents_key_differently():
    with connection.cursor() as cursor:
        indexes = connection.introspection.get_constraints(cursor, "project_handle")
    run_sql(*(f"DROP INDEX {name}" for name in indexes if name.endswith("_like")))
    ignore_case(("handle", "name"), ("post", "handle_id"))
    a, b = m.Handle.objects.create(name="ann"), m.Handle.objects.create(name="annie")
    m.Post.objects.create(handle_id="ANNIE")
    with merged(a, b):
        assert column(m.Post, "handle") == ["ann"]
