"""A router that sends reads to a replica, which is a second connection frozen in the past."""

import pytest
from django.contrib.auth.models import User
from django.db import connections, router

from crm_merge import actions, signals
from crm_merge.actions import edit_sets
from crm_merge.models import Merge
from tests.deployments.journey import log_in, take_journey
from tests.host.models import Customer, Label
from tests.host.tools import PERMISSIONS, make_user, receiving
from tests.runs.tools import make_sets


class ReadsOnly:
    def db_for_read(self, model, **hints):
        return "replica"


class ReadsAndWrites(ReadsOnly):
    def db_for_write(self, model, **hints):
        return "default"


@pytest.fixture
def freeze_replica(transactional_db, settings):
    """Call it with a router. It returns the list of the replica's queries from then on."""
    replica, queries = connections["default"].copy("replica"), []

    def note(execute, sql, *arguments):
        queries.append(sql)
        return execute(sql, *arguments)

    def freeze(routing):
        connections["replica"] = replica
        with replica.cursor() as cursor:
            postgres = replica.vendor == "postgresql"
            cursor.execute(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if postgres else "BEGIN"
            )
            cursor.execute("SELECT count(*) FROM host_customer")
        replica.execute_wrappers.append(note)
        settings.DATABASE_ROUTERS = [routing]
        return queries

    yield freeze
    settings.DATABASE_ROUTERS = []
    replica.close()
    del connections["replica"]


def test_nothing_of_ours_is_read_from_the_replica(freeze_replica, eager, client, tmp_path):
    log_in(client)
    queries = freeze_replica(ReadsAndWrites())

    take_journey(client, tmp_path)

    # The admin site reads the session and the user before it calls any of our code.
    assert [sql for sql in queries if "django_session" not in sql and "auth_user" not in sql] == []


@pytest.mark.parametrize("routing", [ReadsOnly(), ReadsAndWrites()])
def test_a_record_taken_out_of_its_set_is_not_merged_away(freeze_replica, routing):
    (found,) = make_sets(1, size=3)
    *_, leaving = sorted(found.member_pks())
    make_user("ana", *PERMISSIONS)
    freeze_replica(routing)
    user = User.objects.get()
    assert user._state.db == "replica"

    edit_sets.split(found, [str(leaving)], user=user)
    merge = actions.merge_set(found, user=user)

    assert Customer.objects.using("default").filter(pk=leaving).exists()
    assert (len(merge.losers), Merge.objects.get().user_id) == (1, user.pk)


def test_the_hosts_own_reads_stay_on_the_replica(freeze_replica):
    freeze_replica(ReadsAndWrites())
    Customer.objects.create(name="Ann")

    assert not Customer.objects.exists()


def test_a_model_that_lives_in_another_database_is_still_read_there(db, settings):
    class Archive:
        def db_for_read(self, model, **hints):
            return "archive" if model is Label else None

        def allow_migrate(self, db, app_label, model_name=None, **hints):
            return db == "archive" if model_name == "label" else None

    pair, seen = [Customer.objects.create(name="Ann") for _ in range(2)], []
    settings.DATABASE_ROUTERS = [Archive()]

    with receiving(signals.pre_merge, lambda **_: seen.append(router.db_for_read(Label)), Customer):
        actions.merge(pair)

    assert seen == ["archive"]
