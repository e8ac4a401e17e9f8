"""What each field and relation means. Matching, rules, pages, exports and undo all read this."""

from crm_merge.schema.roles.fields import field_roles, is_login_model
from crm_merge.schema.roles.nested_secrets import without_secrets
from crm_merge.schema.roles.role import Role

__all__ = ["Role", "field_roles", "is_login_model", "without_secrets"]
