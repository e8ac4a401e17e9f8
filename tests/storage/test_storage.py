import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge.storage import reads, sql
from tests.host.customers import _database  # noqa: F401
from tests.host.models import Customer


def test_a_number_too_large_for_its_column_matches_nothing():
    record = Customer.objects.create(score=1)
    assert list(reads.where_in(Customer.objects.all(), "score", [1, 2**40])) == [record]


@pytest.mark.sqlite
@pytest.mark.parametrize("parents", [50, 500])
def test_children_are_found_by_index_where_hardly_any_row_has_a_parent(parents):
    Customer.objects.bulk_create(Customer() for _ in range(300))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE host_customer")
        with CaptureQueriesContext(connection) as queries:
            assert not list(reads.where_in(Customer.objects.all(), "boss_id", range(parents)))
        cursor.execute(f"EXPLAIN QUERY PLAN {queries[0]['sql']}")
        assert "USING INDEX" in cursor.fetchone()[-1]


ODD_TEXTS = ["", " a ", "NULL", "{a,b}", 'a"b', "a\\b", "a\nb", "a\x1fb", "%s", "é😀", "a'b"]


@pytest.mark.parametrize("others", [0, 60])
def test_odd_texts_are_written_and_found_exactly(others):
    pks = [record.pk for record in Customer.objects.bulk_create(Customer() for _ in ODD_TEXTS)]
    names = Customer.objects.filter(pk__in=pks).order_by("pk").values_list("name", flat=True)
    padding = [f"absent {n}" for n in range(others)]

    # Each goes alone and among plain ones, since one odd text changes how a whole column is sent.
    for text in ODD_TEXTS:
        for column in ([text], [text, "x", text]):
            sql.update_rows(Customer, ["name"], list(zip(column, pks, strict=False)))
            assert list(names[: len(column)]) == column
    sql.update_rows(Customer, ["name"], list(zip(ODD_TEXTS, pks, strict=True)))

    assert list(names) == ODD_TEXTS
    for text in ODD_TEXTS:
        assert list(reads.where_in(names, "name", [text, *padding])) == [text]


@pytest.mark.sqlite
def test_a_long_list_does_not_cut_a_text_at_a_null_character():
    Customer.objects.create(name="a")
    names = ["a\0b", *map(str, range(60))]
    assert not list(reads.where_in(Customer.objects.all(), "name", names))
