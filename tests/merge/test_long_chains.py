"""The number of queries depends neither on the depth of a hierarchy nor on its number of sets."""

import random

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from crm_merge import actions
from crm_merge.contacts.hierarchy import check_parent
from crm_merge.contacts.models import Account, Contact
from crm_merge.imports.results import Options
from crm_merge.queries.hierarchy import hierarchies
from crm_merge.schema.tables import table_of
from crm_merge.storage import catalog, link_chains
from tests.host import models as m
from tests.host.tools import column, make

LINKS = {Contact: "reports_to_id", Account: "parent_id"}
each_link = pytest.mark.parametrize("model", LINKS)


def queries(action, *args, **kwargs):
    with CaptureQueriesContext(connection) as captured:
        result = action(*args, **kwargs)
    return len(captured), result


def add(model, parent):
    name = "name" if model is Account else "last_name"
    return model.objects.bulk_create([model(**{name: "Okafor", LINKS[model]: parent})])[0].pk


def chain(model, depth):
    """Return the keys of records that are each under the one before."""
    pks = [add(model, None)]
    while len(pks) < depth:
        pks.append(add(model, pks[-1]))
    return pks


def same_for_any_size(counts):
    counts(3)  # It fills the caches.
    assert counts(4) == counts(12)


@pytest.fixture(autouse=True)
def _one_catalog_query_for_each_batch(monkeypatch):
    refresh = catalog.refresh
    monkeypatch.setattr(catalog, "refresh", lambda **_options: refresh())


@each_link
def test_one_merge_at_the_foot_of_a_chain(model):
    def counts(depth):
        *_above, grandparent, parent = chain(model, depth)
        pair = list(model.objects.filter(pk__in=[add(model, parent), add(model, grandparent)]))
        previewing, plan = queries(actions.preview, pair)
        showing, _shown = queries(hierarchies, plan, None)
        merging, merge = queries(actions.merge, pair)
        checking, _plan = queries(actions.preview_undo, merge)
        undoing, result = queries(actions.undo, merge)
        assert result.undone == [merge.pk]
        return previewing, showing, merging, checking, undoing

    same_for_any_size(counts)


@each_link
@pytest.mark.parametrize("two_chains", [False, True])
def test_a_run_with_a_set_at_each_level(model, two_chains, django_capture_on_commit_callbacks):
    def undo(run):
        with django_capture_on_commit_callbacks(execute=True):
            return actions.undo(run)

    def counts(depth):
        pks = chain(model, depth)
        twins = chain(model, depth) if two_chains else [add(model, pk) for pk in [None, *pks[:-1]]]
        sets = list(zip(pks, twins, strict=True))
        before = list(model.objects.order_by("pk").values())
        merging, run = queries(actions.merge_many, model, sets)
        assert column(model, LINKS[model])[-depth:] == [None, *pks[:-1]]
        undoing, _result = queries(undo, run)
        assert list(model.objects.order_by("pk").values()) == before
        return merging, undoing

    same_for_any_size(counts)


def test_an_import_that_makes_a_chain_and_then_would_close_it(tmp_path):
    def load(depth, top):
        rows = [f"{depth}-{n},Okafor,{f'{depth}-{n - 1}' if n else top}" for n in range(depth)]
        path = tmp_path / f"staff{depth}.csv"
        path.write_text("\n".join(["Id,Last name,Reports to ID", *rows]))
        return queries(actions.import_file, path, options=Options())[0]

    def counts(depth):
        found = load(depth, ""), load(depth, f"{depth}-{depth - 1}")
        assert column(Contact, "reports_to")[-depth:] == [None, *column(Contact, "pk")[-depth:-1]]
        return found

    same_for_any_size(counts)


def test_checking_an_accounts_new_parent():
    same_for_any_size(lambda n: queries(check_parent, add(Account, None), chain(Account, n)[-1])[0])


def test_sets_of_one_batch_cannot_each_close_half_of_a_loop():
    ann, bo, ann2, bo2, left, right = (make(m.Customer) for _record in range(6))
    for record, boss in ((ann2, left), (left, bo), (bo2, right), (right, ann)):
        m.Customer.objects.filter(pk=record.pk).update(boss=boss)

    run = actions.merge_many(m.Customer, [[ann.pk, ann2.pk], [bo.pk, bo2.pk]])

    bosses = dict(m.Customer.objects.values_list("pk", "boss"))
    assert run.merged == 2
    assert list(bosses.values()).count(None) == 1


@pytest.mark.sqlite_in_ci
@pytest.mark.parametrize("seed", range(3))
def test_a_batch_gives_the_same_hierarchy_as_merging_its_sets_in_turn(seed):
    rng, pks = random.Random(seed), []
    for _record in range(18):
        pks.append(add(Account, rng.choice([None, *pks[-3:] * 3])))
    # Neighbours make a chain of sets, and any two records may make loops.
    order = sorted(pks, key=lambda pk: pk + rng.random() * (20 if seed % 2 else 3))
    sets = list(zip(order[::2], order[1::2], strict=True))

    def parents():
        return dict(Account.objects.values_list("pk", "parent"))

    before = parents()
    with transaction.atomic():
        for pair in sets:
            actions.merge_many(Account, [pair])
        in_turn = parents()
        transaction.set_rollback(True)
    run = actions.merge_many(Account, sets)
    assert (run.merged, parents()) == (9, in_turn)
    actions.undo(run)
    assert parents() == before


def test_an_undo_after_edits_takes_no_query_for_each_merge(django_capture_on_commit_callbacks):
    def counts(count):
        labels = [make(m.Label) for _label in range(2)]
        sets = [
            [make(m.Customer, label=labels[0]), make(m.Customer, email=f"{count}.{n}@example.com")]
            for n in range(count)
        ]
        run = actions.merge_many(m.Customer, sets)
        m.Customer.objects.update(label=labels[1])
        with (
            CaptureQueriesContext(connection) as captured,
            django_capture_on_commit_callbacks(execute=True),
        ):
            assert len(actions.undo(run).undone) == count
        return len(captured)

    same_for_any_size(counts)


def test_a_chain_may_run_through_inherited_tables_and_end_in_a_loop():
    first, second, third, _other = (make(m.Restaurant) for _record in range(4))
    links = {first.pk: second.pk, second.pk: third.pk, third.pk: second.pk}
    for pk, twin in links.items():
        m.Restaurant.objects.filter(pk=pk).update(twin=twin)
    for target in ("id", "place_ptr_id"):
        found = link_chains.read(table_of(m.Restaurant), "twin_id", target, [first.pk], lock=True)
        assert found == {pk: (pk, twin) for pk, twin in links.items()}
