"""The admin pages for our models, and the mixin for a host's ModelAdmin."""

from crm_merge.admin import lists, matching, rules  # noqa: F401
from crm_merge.admin.records import MergeAdminMixin
from crm_merge.admin.sites import add_to_site

__all__ = ["MergeAdminMixin", "add_to_site"]
