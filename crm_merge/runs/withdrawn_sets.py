"""What happens to a run when a person takes sets out of it."""

from collections.abc import Iterable

from crm_merge.models import DuplicateSet, Run
from crm_merge.runs import lifecycle
from crm_merge.sets import states


def finish_runs_left_by(sets: Iterable[DuplicateSet]) -> None:
    """Finish each run that has nothing left to do. Pass the sets as they were before the change."""
    run_ids = {found.run_id for found in sets if found.state in states.IN_RUN}
    for run in Run.objects.filter(pk__in=run_ids, state__in=Run.ACTIVE):
        lifecycle.finish_if_done(run)
