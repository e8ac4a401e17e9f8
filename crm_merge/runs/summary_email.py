"""The email at the end of a run. It has counts, reasons and a link, and nothing from any record."""

import logging

from django.core.mail import send_mail
from django.db import transaction
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from crm_merge import links
from crm_merge.models import Run
from crm_merge.runs import held_reasons

logger = logging.getLogger(__name__)

_MOST_REASONS = 20


def send(run: Run) -> None:
    """Email the summary after the commit, unless the run found nothing to do."""
    if run.notify and (run.total or run.state != Run.State.DONE):
        transaction.on_commit(lambda: _send(run))


def _send(run: Run) -> None:
    if run.dry_run:
        subject = _("%(name)s, dry run: %(merged)d would merge, %(held)d held, %(failed)d failed")
    else:
        subject = _("%(name)s: %(merged)d merged, %(held)d held, %(failed)d failed")
    name = " ".join((run.name or str(run)).split())
    subject %= {"name": name, "merged": run.merged, "held": run.held, "failed": run.failed}
    if run.state != Run.State.DONE:
        subject = f"[{run.get_state_display()}] {subject}"
    try:
        reasons = held_reasons.reasons(run)
        path = run.site_url and links.optional("crm_merge:run", run.pk)
        context = {
            "run": run,
            "link": path and run.site_url + path,
            "reasons": reasons[:_MOST_REASONS],
            "more_reasons": len(reasons[_MOST_REASONS:]),
        }
        body = render_to_string("crm_merge/runs/summary.txt", context)
        send_mail(subject, body, None, run.notify)
    except Exception as error:
        logger.error("The summary of run %d was not sent (%s).", run.pk, type(error).__name__)
