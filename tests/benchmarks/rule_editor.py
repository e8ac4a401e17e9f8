"""How the rule editor's work grows with a model's columns, on synthetic contacts.

uv run python -m tests.benchmarks.rule_editor
"""

import os
import sys
import time

import django

MOST_TIMES_SLOWER = 10
SETS = 1000


def best(work):
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(1000 * (time.process_time() - start))
    return min(times)


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.core.management import call_command
    from django.test import Client
    from django.test.utils import setup_test_environment

    from crm_merge.contacts.models import Contact, CustomField
    from crm_merge.registry import get_schema
    from crm_merge.sets.create import create_sets
    from tests.admin.rules.driving import Editor, new_url
    from tests.host.tools import make_user

    setup_test_environment(debug=False)
    call_command("migrate", run_syncdb=True, verbosity=0)
    (client := Client()).force_login(make_user("ana", "configure", is_staff=True))

    def post(editor, command):
        return client.post(editor.url, editor.values | {"do": command}, HTTP_X_RULE_EDITOR="1")

    contacts = Contact.objects.bulk_create(
        Contact(last_name=f"Person {n // 2}", title=f"Title {n}") for n in range(2 * SETS)
    )
    pairs = list(zip(contacts[::2], contacts[1::2], strict=True))
    create_sets(get_schema(Contact), pairs, origin="code", confidence="certain")
    editor = Editor(client, new_url(Contact)).press("add-rule").press("pick:title")
    editor.fill("part-strategy", "append")
    start = time.process_time()
    editor.press("view:impact")
    while "continue" in editor.buttons:
        editor.press("continue")
    print(f"Impact on {SETS:,} sets of two: {time.process_time() - start:.1f} s")

    times = []
    for count in (200, 2000):
        CustomField.objects.bulk_create(
            CustomField(name=f"metric_{n}", label=f"Metric {n}", type="integer")
            for n in range(CustomField.objects.count(), count)
        )
        editor = Editor(client, new_url(Contact)).press("add-rule").fill("search", "metric")
        editor.press("pick-all").press("add-criterion")
        times.append(best(lambda: post(editor, "")))  # noqa: B023
        print(
            f"{count:,} custom fields, all in the open rule: {times[-1]:.0f} ms for an edit, "
            f"a page of {len(editor.response.content) / 1000:.0f} kB, "
            f"{len(editor.values)} form fields"
        )
    ratio = times[1] / times[0]
    print(f"Ten times the fields: {ratio:.1f} times as long. Target: at most {MOST_TIMES_SLOWER}.")
    return ratio > MOST_TIMES_SLOWER


if __name__ == "__main__":
    sys.exit(main())
