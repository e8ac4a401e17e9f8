"""Our models' admin pages, and the mixin for a host's own."""

from crm_merge.admin import journal, matching, runs, sets  # noqa: F401
from crm_merge.admin.records import MergeAdminMixin
from crm_merge.admin.rules import RuleSetAdmin

__all__ = ["MergeAdminMixin", "RuleSetAdmin"]
