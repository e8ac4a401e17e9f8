import pytest
from django.db import transaction

from crm_merge import actions
from crm_merge.models import DuplicateSet
from crm_merge.sets import states
from tests.runs.tools import make_sets

pytestmark = pytest.mark.django_db


def test_every_state_has_its_allowed_moves():
    assert states.ALLOWED_MOVES.keys() == set(DuplicateSet.State.values)


@pytest.mark.parametrize("state", ["open", "queued", "held", "merged", "dismissed"])
def test_a_merged_set_can_only_be_undone(state):
    merged, waiting = make_sets(2)
    merge = actions.merge_set(merged)

    with pytest.raises(states.InvalidStateChange, match=f"merged to {state}"), transaction.atomic():
        states.change([waiting.pk, merged.pk], state)

    stored = DuplicateSet.objects.order_by("pk").values_list("state", "merge")
    assert list(stored) == [("merged", merge.pk), ("open", None)]


def test_only_a_queued_set_can_be_claimed_and_the_check_costs_no_query(django_assert_num_queries):
    (found,) = make_sets(1)

    with pytest.raises(states.InvalidStateChange):
        states.change([found.pk], "merging")
    with django_assert_num_queries(2):
        states.change([found.pk], "queued")
        states.change([found.pk], "merging")

    assert DuplicateSet.objects.get().state == "merging"
