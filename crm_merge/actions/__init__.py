"""Everything that changes records or a set's state.

Each action takes `user=` and checks that user's permissions itself; `None` is trusted code.
"""

from crm_merge.actions.checking import find_duplicates
from crm_merge.actions.erasing import erase
from crm_merge.actions.merging import merge, merge_many, merge_set
from crm_merge.actions.previewing import preview, preview_set
from crm_merge.actions.queueing import approve, merge_all, queue
from crm_merge.actions.resolving import resolve
from crm_merge.actions.rules import save_rules
from crm_merge.actions.scanning import scan, start_scan
from crm_merge.actions.sets import create_set, dismiss
from crm_merge.actions.steering import cancel_run, pause_run, resume_run, retry_run
from crm_merge.actions.undoing import preview_undo, undo

__all__ = [
    "approve",
    "cancel_run",
    "create_set",
    "dismiss",
    "erase",
    "find_duplicates",
    "merge",
    "merge_all",
    "merge_many",
    "merge_set",
    "pause_run",
    "preview",
    "preview_set",
    "preview_undo",
    "queue",
    "resolve",
    "resume_run",
    "retry_run",
    "save_rules",
    "scan",
    "start_scan",
    "undo",
]
