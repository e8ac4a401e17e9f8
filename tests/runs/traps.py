"""Loaded by a worker, so that a test can stop it at an exact point of a merge or a scan.

A worker that reaches a gate leaves its process id in the folder that TRAPS names, and waits there
until that folder has a file named "open".
"""

import os
import signal
from pathlib import Path

from django.dispatch import receiver

from crm_merge import signals
from crm_merge.jobs import dispatch
from crm_merge.matching.scan_phases import planning, reading
from tests.host.models import Customer
from tests.services import wait_until

FOLDER = Path(os.environ["TRAPS"])


def gate():
    (FOLDER / f"{os.getpid()}.waiting").touch()
    wait_until((FOLDER / "open").exists)


@receiver(signals.post_merge, sender=Customer)
def when_all_is_written_and_nothing_committed(plan, **_):
    name = plan.values["name"]
    if name == "Gate":
        gate()
    elif name == "Poison":
        raise ValueError(name)
    elif name == "Lethal":
        os.kill(os.getpid(), signal.SIGKILL)


@receiver(signals.post_undo, sender=Customer)
def when_a_merge_is_undone_and_nothing_committed(merge, **_):
    if Customer.objects.get(pk=merge.survivor).name == "Gate":
        gate()


def the_last_part_reads_after_a_gate(part, reader, own_rows=reading.own_rows):
    with (FOLDER / "parts read").open("a") as log:
        print(part.number, file=log)
    if part.number == part.plan.parts - 1:
        gate()
    return own_rows(part, reader)


def publish_twice(task_name, args, copies, publish=dispatch._publish):
    publish(task_name, args, 2 * copies)


reading.own_rows = the_last_part_reads_after_a_gate
planning.RECORDS_PER_PART = 100
if os.environ.get("TWICE"):
    dispatch._publish = publish_twice
