"""How much faster `check_list()` is than one check on save for each row, on synthetic contacts.

DATABASE_URL=postgres://... uv run python -m tests.benchmarks.list_check OTHER_PEOPLE.csv

`tests.benchmarks.scan --workers` runs it on its 1,000,000 scanned contacts.

Half the list is stored contacts with a slip in the last name, and half is other people. The time of
the list includes reading the file and writing the result. The single checks get ready instances.
"""

import csv
import io
import os
import random
import sys
import time

import django

ROWS, LEAST_SPEED_UP = 10_000, 10
FIELDS = ("first_name", "last_name", "email", "phone", "company", "city")


def timed(name, work):
    start, used = time.perf_counter(), time.process_time()
    result = work()
    seconds = time.perf_counter() - start
    print(f"{name}: {seconds:.1f} s ({time.process_time() - used:.1f} s of processor)", flush=True)
    return seconds, result


def make_list(contacts, others, count):
    pks = random.Random(0).sample(list(contacts.values_list("pk", flat=True)), count // 2)
    known = [
        {name: getattr(one, name) for name in FIELDS} for one in contacts.in_bulk(pks).values()
    ]
    rows = [row | {"last_name": row["last_name"] + "e"} for row in known]
    with open(others, encoding="utf-8", newline="") as file:
        rows += [{name: row[name] for name in FIELDS} for row in csv.DictReader(file)]
    return [{name: value.strip() for name, value in row.items()} for row in rows]


def measure(others):
    django.setup()
    from crm_merge import actions
    from crm_merge.contacts.models import Contact
    from crm_merge.exports.checked_list import checked_sheet
    from crm_merge.exports.csv_file import sheet_lines

    rows = make_list(Contact.objects, others, ROWS)
    writer = csv.DictWriter(text := io.StringIO(), FIELDS)
    writer.writeheader()
    writer.writerows(rows)
    records = [Contact(**row) for row in rows]
    actions.find_duplicates(records[0])  # Loads the statistics and word lists for both.

    def whole_list():
        checked = actions.check_list(Contact, text.getvalue().encode())
        assert sum(1 for _ in sheet_lines(checked_sheet(checked))) == len(rows) + 1
        return [row.matches for row in checked.rows]

    print(f"{len(rows):,} rows against {Contact.objects.count():,} contacts")
    fast, together = timed("The list", whole_list)
    slow, singly = timed("One check each", lambda: list(map(actions.find_duplicates, records)))
    same = sum(
        [(m.key, m.confidence) for m in one] == [(m.key, m.confidence) for m in other]
        for one, other in zip(together, singly, strict=True)
    )
    print(
        f"{sum(map(bool, together)):,} rows have a match. {same:,} have the same results in both."
    )
    print(f"{slow / fast:.1f} times as fast (target: at least {LEAST_SPEED_UP})")
    return slow / fast < LEAST_SPEED_UP


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crm_merge.standalone.settings")
    sys.exit(measure(sys.argv[1]))
