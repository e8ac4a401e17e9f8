"""Loaded by a worker, to make each merge slow."""

import time

from django.dispatch import receiver

from crm_merge import signals


@receiver(signals.post_merge)
def take_a_second(**_):
    time.sleep(1)
