"""Finding duplicates: in a whole table, or for one record."""

from django.db.models import Model

from crm_merge import access
from crm_merge.jobs import dispatch
from crm_merge.matching import scan_job
from crm_merge.matching.columns import nearest_schema
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.on_save import Match, find_matches
from crm_merge.matching.scan_job import (
    Progress,
    create_scan,
    make_queued_scan_full,
    prepare,
    scans_of,
)
from crm_merge.models import Confidence, Scan


def scan(
    model: type[Model],
    *,
    incremental: bool = False,
    user: access.User = None,
    progress: Progress | None = None,
) -> Scan:
    """Scan now, in this process. `progress` is called with the percentage done and 100.

    It takes the place of a scan that no worker has started, and is a full scan if either is.
    """
    return scan_job.scan_now(prepare(model, user), incremental, user, progress)


def start_scan(model: type[Model], *, incremental: bool = False, user: access.User = None) -> Scan:
    """Ask a worker to scan. The scan's row shows its progress."""
    schema = prepare(model, user)
    if not incremental and make_queued_scan_full(schema, user):
        queued = scans_of(schema).latest("pk")
    else:
        queued = create_scan(schema, incremental, user)
    dispatch.send(dispatch.SCAN, queued.pk)
    return queued


def find_duplicates(
    record: Model, *, confidence: str = Confidence.POSSIBLE, user: access.User = None
) -> list[Match]:
    """The records that this one matches, saved or not, best first. Writes nothing.

    Only records that the user may see are returned, and none that was told apart from it.
    """
    return find_matches(MatchConfig(nearest_schema(type(record))), record, confidence, user)
