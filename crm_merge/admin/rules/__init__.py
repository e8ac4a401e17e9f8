"""The rule editor, with its impact, versions and shortfalls."""

from crm_merge.admin.rules.model_admin import RuleSetAdmin

__all__ = ["RuleSetAdmin"]
