"""The admin pages for merge rules: the editor, impact preview, versions and override report."""

from crm_merge.admin.rules.model_admin import RuleSetAdmin

__all__ = ["RuleSetAdmin"]
