"""The throw-away services do what fault tests rely on."""

import psycopg
import pytest
from redis import Redis as RedisClient

from crm_merge.standalone import celery_app
from tests.services import Postgres, wait_until


def test_redis_comes_back_empty_on_the_same_port(redis):
    RedisClient.from_url(redis.url).set("key", "value")

    redis.restart()

    assert RedisClient.from_url(redis.url).get("key") is None


def test_a_worker_that_was_killed_takes_up_waiting_tasks_when_started_again(worker):
    worker.kill()
    with celery_app.connection_for_write() as connection:
        celery_app.send_task("celery.accumulate", ["waiting"], connection=connection)

    worker.start()

    assert wait_until(lambda: "succeeded" in worker.log)


@pytest.mark.postgres
def test_postgres_keeps_committed_rows_through_a_crash():
    with Postgres() as server:
        with psycopg.connect(server.url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7 AS number")

        server.kill()
        server.start()

        with psycopg.connect(server.url) as connection:
            assert connection.execute("SELECT number FROM kept").fetchall() == [(7,)]
