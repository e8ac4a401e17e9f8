import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge.storage import reads
from tests.host.customers import _database  # noqa: F401
from tests.host.models import Customer


def test_a_number_too_large_for_its_column_matches_nothing():
    record = Customer.objects.create(score=1)
    assert list(reads.where_in(Customer.objects.all(), "score", [1, 2**40])) == [record]


@pytest.mark.sqlite
def test_children_are_found_by_index_where_hardly_any_row_has_a_parent():
    Customer.objects.bulk_create(Customer() for _ in range(300))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE host_customer")
        with CaptureQueriesContext(connection) as queries:
            assert not list(reads.where_in(Customer.objects.all(), "boss_id", range(50)))
        cursor.execute(f"EXPLAIN QUERY PLAN {queries[0]['sql']}")
        assert "USING INDEX" in cursor.fetchone()[-1]
