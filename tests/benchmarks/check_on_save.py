"""How long the check on save takes among the scanned contacts of the standalone project.

DATABASE_URL=postgres://... uv run python -m tests.benchmarks.check_on_save

It leaves the database as it was. `tests.benchmarks.scan --workers` runs it on 1,000,000 contacts.
"""

import os
import random
import sys
import time
from statistics import median, quantiles

import django

LIMIT_MS = 10
SAMPLES = 1000


def timed(name, work, items):
    times, processor, results = [], [], []
    for item in items:
        start, used = time.perf_counter(), time.process_time()
        results.append(work(item))
        times.append(1000 * (time.perf_counter() - start))
        processor.append(1000 * (time.process_time() - used))
    p95, own = quantiles(times, n=20)[-1], quantiles(processor, n=20)[-1]
    print(f"{name}: median {median(times):.1f} ms, p95 {p95:.1f} ms, first {times[0]:.0f} ms")
    print(f"  processor time in Python: median {median(processor):.1f} ms, p95 {own:.1f} ms")
    return p95, results


def main():
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crm_merge.standalone.settings")
    django.setup()
    from django.db import transaction

    from crm_merge import actions
    from crm_merge.contacts.models import Contact

    pks = random.Random(0).sample(list(Contact.objects.values_list("pk", flat=True)), SAMPLES)
    copies = list(Contact.objects.in_bulk(pks).values())
    originals = [copy.pk for copy in copies]
    for copy in copies:
        # The same person entered again, with a slip in the last name.
        copy.pk, copy._state.adding, copy.last_name = None, True, copy.last_name + "e"

    name = f"Check among {Contact.objects.count():,} contacts"
    p95, results = timed(name, actions.find_duplicates, copies)
    found = sum(
        any(match.record.pk == pk for match in matches)
        for pk, matches in zip(originals, results, strict=True)
    )
    print(f"Target: p95 under {LIMIT_MS} ms. It found {found} of the {SAMPLES} originals.")
    with transaction.atomic():
        timed("save() of a new contact", Contact.save, copies)
        timed("save() with nothing changed", Contact.save, copies)
        transaction.set_rollback(True)
    return p95 >= LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
