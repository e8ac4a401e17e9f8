from datetime import date

import pytest

from tests.host import models as host
from tests.host.tools import dump
from tests.views.tools import set_of


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (host.Device, [{"owner": "ana"}, {"owner": "ana"}]),
        (host.Product, [{"sku": "a:b/1"}, {"sku": 'c"2'}]),
        (host.Holiday, [{"day": date(2024, 1, 1)}, {"day": date(2024, 1, 2)}]),
        (host.Slot, [{"room": "a", "hour": 1}, {"room": "a", "hour": 2}]),
        (host.Restaurant, [{}, {}]),
        (host.Member, [{"email": "a"}, {"email": "b"}]),
    ],
)
def test_any_kind_of_key_goes_from_the_queue_to_a_merge_and_back(visit, model, rows):
    set_of(model, rows[0] | {"name": "First"}, rows[1] | {"name": "Second"})
    label, before = model._meta.label_lower, dump()

    page = visit("sets", model=label, q="second", sort="owner" if "owner" in rows[0] else "")
    page = page.follow("Start reviewing").press("Make survivor").pick("Name", "First")
    page.press("Merge and next")
    assert model._default_manager.get().name == "First"
    page = visit("history", model=label, q="second").follow("First")
    page.follow("Undo this merge").press("Undo the merge")

    assert dump() == before
