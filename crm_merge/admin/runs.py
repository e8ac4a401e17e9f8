from django.db.models import QuerySet
from django.http import HttpRequest

from crm_merge import access
from crm_merge.admin.base import ListAdmin
from crm_merge.admin.sites import register
from crm_merge.models import Run


@register(Run)
class RunAdmin(ListAdmin):
    page = "crm_merge:run"
    list_display = [
        *("__str__", "about", "kind", "name", "dry_run", "state"),
        *("total", "merged", "held", "failed", "user_name", "created_at"),
    ]
    list_filter = ["state", "kind", "dry_run"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return access.visible_runs(request.user)
