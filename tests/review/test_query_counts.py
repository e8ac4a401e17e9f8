import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from crm_merge import actions
from crm_merge.contacts.models import Activity, Campaign, CampaignMembership, Contact, CustomField
from crm_merge.queries.naming import names_of
from tests.host import models as host
from tests.host.tools import make
from tests.review.tools import set_of, url


def grow(size):
    """That many more sets, merges, records in a set, fields, links and colliding rows."""
    names = [f"f{size}_{n}" for n in range(size)]
    CustomField.objects.bulk_create(CustomField(name=name, label=name) for name in names)
    campaigns = [make(Campaign, name=name) for name in names]

    def one(size=size):
        rows = [
            {
                "first_name": "Ada",
                "reports_to": make(Contact),
                "custom": dict.fromkeys(names, f"{n}"),
            }
            for n in range(size)
        ]
        found, *records = set_of(Contact, *rows)
        for at, record in enumerate(records):
            make(Activity, contact=record)
            for campaign in campaigns:
                make(CampaignMembership, contact=record, campaign=campaign, status=at)
        return found

    policy = {"campaign_memberships": "keep_survivor"}
    merges = [actions.merge_set(one(), collisions=policy) for _ in range(size)]
    north = {"tenant": host.Tenant.objects.get_or_create(name="north")[0], "name": "Acme"}
    for _ in range(size):
        set_of(host.Account, north, north)
    # An undo checks the constraints of each record that comes back, so their number is fixed.
    of_two = actions.merge_set(one(2), collisions=policy)
    return {"set": [one() for _ in range(size)][-1], "merge": merges[-1], "pair": of_two}


@pytest.mark.parametrize(
    ("name", "about", "query"),
    [
        ("overview", None, {}),
        ("sets", None, {}),
        ("sets", None, {"q": "ada", "sort": "owner"}),
        ("sets", None, {"model": "host.account"}),
        ("set", "set", {}),
        ("fix", "set", {"add-q": "ada"}),
        ("history", None, {}),
        ("history", None, {"q": "ada"}),
        ("merge", "merge", {}),
        ("undo", "pair", {}),
    ],
)
def test_queries_do_not_grow_with_rows_or_fields(client, ana, name, about, query):
    client.force_login(ana)
    counts = []
    for size in (2, 5):
        made = grow(size)
        address = url(name, *[made[about]] if about else [], **query)
        client.get(address)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(address).status_code == 200
        counts.append(len(queries))

    assert counts[0] == counts[1]


def test_names_that_follow_a_link_fetch_the_links_together(db, django_assert_num_queries):
    for name in "abcde":
        make(CampaignMembership, contact=make(Contact), campaign=make(Campaign, name=name))
    memberships = list(CampaignMembership.objects.order_by("pk"))

    with django_assert_num_queries(2):
        assert names_of(memberships) == list("abcde")
