"""Uses the API under `host_settings`, in a process of its own, and prints what it saw."""

import base64
import json

import django
from django.core.management import call_command
from django.test import Client


def visit():
    from tests.api.tools import EVERYTHING, user_with

    user_with(*EVERYTHING, name="ana", password="x")
    user_with(name="ben", password="x")
    ana, ben = (
        Client(headers={"Authorization": f"Basic {base64.b64encode(login).decode()}"})
        for login in (b"ana:x", b"ben:x")
    )

    def post(path, **body):
        return ana.post(f"/api/{path}", body, content_type="application/json").json()

    ada = {"last_name": "Okafor", "first_name": "Ada", "email": "a@okafor.example"}
    return {
        "anonymous": Client().get("/api/contacts/").status_code,
        "unpermitted": ben.get("/api/contacts/").status_code,
        "added": post("contacts/", **ada, birthdate="1990-02-03", created_at="2020-01-02T03:04Z"),
        "duplicate": post("contacts/", **ada),
        "second": post("contacts/", **ada, save_anyway=True),
        "listed": ana.get("/api/contacts/", headers={"Accept": "text/html"}).json(),
        "merge": post("sets/1/merge/"),
        "our_schema": ana.get("/api/schema/").json(),
        "hosts_schema": ana.get("/openapi/?format=json").json(),
        "hosts_route": ana.get("/api/friends/").json(),
        "throttled": [ben.get("/api/schema/").json().get("code") for _ in range(13)][-1],
    }


if __name__ == "__main__":
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    print(json.dumps(visit()))
