"""Other writers during merges: a write is kept, or it fails loudly."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DatabaseError, connection, transaction

from crm_merge import MergeRefused, RecordMergedAway, actions, signals
from crm_merge.merge import late_rows
from crm_merge.models import Merge
from crm_merge.queries.plans import merge_details
from crm_merge.registry import get_schema
from tests.host import models as m
from tests.host.tools import all_rows, column, fresh, make, receiving, rule
from tests.services import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def start():
    """Run a function in a thread with its own connection."""

    def run(function, *arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        yield lambda *call: pool.submit(run, *call)


def wait_for_a_blocked_session():
    def blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    wait_until(blocked, timeout=20, what="the other writer to block")


def test_two_merges_that_share_a_record_cannot_both_win(a, b, c, start):
    make(m.Note, customer=b)
    together = threading.Barrier(2)

    def merge_into(survivor):
        together.wait()
        try:
            return actions.merge([survivor, b], survivor=survivor)
        except MergeRefused as refusal:
            return refusal.code

    outcomes = [future.result() for future in [start(merge_into, a), start(merge_into, c)]]
    merge = Merge.objects.get()
    assert set(outcomes) == {merge, "merged_away"}
    assert column(m.Note, "customer") == [merge.survivor]


def test_two_undos_at_once_restore_the_record_once(a, b, start):
    merge = actions.merge([a, b])
    futures = [start(actions.undo, fresh(merge)) for _ in range(2)]
    assert sorted(future.result().undone for future in futures) == [[], [merge.pk]]
    assert column(m.Customer, "pk") == [a.pk, b.pk]


@pytest.mark.postgres
class TestAWriteInTheMiddleOfAMerge:
    @pytest.fixture
    def during(self, start):
        """Merge, and start the write once the records are locked. Returns the write's future."""

        def during(records, write):
            futures = []

            def interrupt(**_):
                futures.append(start(write))
                wait_for_a_blocked_session()

            with receiving(signals.pre_merge, interrupt, type(records[0])):
                actions.merge(records)
            return futures[0]

        return during

    def test_a_child_for_the_loser_fails_loudly(self, a, b, during):
        assert isinstance(
            during([a, b], lambda: make(m.Note, customer=b)).exception(), DatabaseError
        )
        assert not m.Note.objects.exists()

    def test_a_child_for_the_survivor_is_kept(self, a, b, during):
        assert fresh(during([a, b], lambda: make(m.Note, customer=a)).result()).customer == a

    def test_a_save_of_the_loser_fails_loudly(self, a, b, during):
        assert isinstance(during([a, b], b.save).exception(), RecordMergedAway)
        assert column(m.Customer, "pk") == [a.pk]

    def test_a_save_of_a_flagged_loser_fails_loudly(self, during):
        pair = make(m.Member, email="a"), make(m.Member, email="b")
        assert isinstance(during(pair, pair[1].save).exception(), RecordMergedAway)
        assert fresh(pair[1]).deleted

    def test_an_edit_of_the_survivor_is_kept(self, a, b, during):
        during([a, b], lambda: m.Customer.objects.filter(pk=a.pk).update(title="Owner")).result()
        assert fresh(a).title == "Owner"

    def test_an_edit_of_a_row_that_is_being_folded_fails_loudly(self, a, b, during):
        club = make(m.Club)
        _, folded = (make(m.Membership, customer=customer, club=club) for customer in (a, b))
        folded.role = "chair"
        assert isinstance(during([a, b], folded.save).exception(), DatabaseError)


@pytest.mark.postgres
def test_an_uncommitted_edit_is_waited_for_and_merged(a, b, start):
    with transaction.atomic():
        m.Customer.objects.filter(pk=b.pk).update(phone="555-0101")
        future = start(actions.merge, [a, b])
        wait_for_a_blocked_session()
    future.result()
    assert fresh(a).phone == "555-0101"


@pytest.mark.postgres
def test_a_deadlock_is_retried(a, b, start):
    note = make(m.Note, customer=b)
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL deadlock_timeout = '30s'")  # So that the merge gives way.
        m.Note.objects.update(author="Kim")
        future = start(actions.merge, [a, b])
        wait_for_a_blocked_session()
        m.Customer.objects.filter(pk=b.pk).update(phone="555-0101")
    future.result()
    assert (fresh(a).phone, fresh(note).author, fresh(note).customer) == ("555-0101", "Kim", a)


@pytest.mark.postgres
def test_no_acknowledged_write_is_lost_during_a_thousand_merges(start, settings):
    settings.CRM_MERGE = {"BATCH_SIZE": 50}
    pks = [c.pk for c in m.Customer.objects.bulk_create(m.Customer(data=[]) for _ in range(2000))]
    sets = [pks[at : at + 2] for at in range(0, len(pks), 2)]
    done, position = threading.Event(), [0]

    def insert_note(pk, _mark):
        return make(m.Note, customer_id=pk).pk

    def insert_comment(pk, _mark):
        return make(m.Comment, about=m.Customer(pk=pk)).pk

    def edit(pk, mark):
        with transaction.atomic():
            customer = m.Customer.objects.select_for_update().get(pk=pk)
            customer.data = [*customer.data, mark]
            customer.save()
        return mark

    def writer(write):
        """Aims at the batch that is being merged. Returns what was acknowledged, and for whom."""
        rng, acknowledged, refused = random.Random(write.__name__), {}, 0
        while not done.wait(0.005) and len(acknowledged) + refused < 50_000:
            pk = pks[min(len(pks) - 1, 2 * position[0] + rng.randrange(150))]
            try:
                acknowledged[write(pk, len(acknowledged))] = pk
            except (DatabaseError, m.Customer.DoesNotExist):
                refused += 1
        return acknowledged, refused

    writers = [start(writer, write) for write in (insert_note, insert_comment, edit)]
    try:
        run = actions.merge_many(
            m.Customer,
            sets,
            rules=rule("data", "merge_all_values"),
            progress=lambda merged, _total: position.insert(0, merged),
        )
    finally:
        done.set()
    (notes, refused), (comments, _), (marks, _) = (future.result() for future in writers)
    late_rows.move_late_rows(get_schema(m.Customer))

    survivor = {pk: keys[0] for keys in sets for pk in keys}
    found = {
        "notes": dict(all_rows(m.Note).values_list("pk", "customer")),
        "comments": dict(all_rows(m.Comment).values_list("pk", "object_id")),
        "marks": {n: pk for pk, data in m.Customer.objects.values_list("pk", "data") for n in data},
    }
    print({name: len(rows) for name, rows in found.items()}, "acknowledged;", refused, "refused")
    assert run.merged == 1000
    for name, acknowledged in (("notes", notes), ("comments", comments), ("marks", marks)):
        assert found[name] == {key: survivor[pk] for key, pk in acknowledged.items()}
    # The writers really did race the merges.
    assert refused
    assert any(merge_details(merge).moved for merge in run.merges.all())
