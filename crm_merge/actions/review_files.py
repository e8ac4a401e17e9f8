"""Apply the decisions that a reviewer has filled in in a spreadsheet."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import IO

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.conf import setting
from crm_merge.errors import MergeRefused
from crm_merge.imports.readers.files import reading
from crm_merge.imports.results import Options
from crm_merge.review_files.deciding import DecisionBatch, skipped
from crm_merge.review_files.reading import ReviewRow, read_review
from crm_merge.review_files.results import DecisionSummary, SetOutcome
from crm_merge.review_files.set_rows import unknown_set
from crm_merge.runs.lifecycle import finish_runs_left_by
from crm_merge.schema.schema import Schema
from crm_merge.storage import reads
from crm_merge.storage.chunking import chunks
from crm_merge.storage.transactions import atomically


def decide(
    file: str | os.PathLike[str] | bytes | IO[bytes],
    *,
    dry_run: bool = False,
    sheet: str = "",
    encoding: str = "",
    user: access.User = None,
) -> DecisionSummary:
    """Approve and dismiss sets as a file from `export sets` says. The next run merges them.

    A set that has changed since the export, or that someone else has decided, is skipped with a
    reason. Raises Refused, with the code "bad_file", if the file cannot be read.
    """
    access.require(user, *access.SEE_SETS)
    with reading(file, Options(sheet=sheet, encoding=encoding)) as opened:
        review = read_review(opened)
    by_model: dict[Schema, list[int]] = defaultdict(list)
    visible = access.visible_sets(user).only("content_type").order_by("pk")
    for found in reads.where_in(visible, "pk", sorted(review.decided)):
        by_model[found.schema].append(found.pk)
    outcomes: dict[int, SetOutcome] = {}
    for schema, set_ids in by_model.items():
        for chunk in chunks(set_ids, setting("BATCH_SIZE")):
            rows = {set_id: review.decided[set_id] for set_id in chunk}
            work = partial(_decide_batch, schema, rows, dry_run, user)
            outcomes |= work() if dry_run else atomically(work)
    sets = [
        outcomes.get(set_id) or skipped(set_id, rows, unknown_set())
        for set_id, rows in sorted(review.decided.items())
    ]
    no_set = MergeRefused(_("The row has a decision, but no `set_id`."), code="no_set")
    sets += [skipped(None, [row], no_set) for row in review.without_set]
    return DecisionSummary(
        dry_run=dry_run, sets=sets, undecided=review.undecided, notes=review.notes
    )


def _decide_batch(
    schema: Schema, rows: Mapping[int, list[ReviewRow]], dry_run: bool, user: access.User
) -> dict[int, SetOutcome]:
    batch = DecisionBatch(schema, rows, user)
    if not dry_run:
        batch.lock()
    batch.check()
    if not dry_run:
        finish_runs_left_by(batch.store())
    return batch.outcomes
