from django.db.models import QuerySet
from django.http import HttpRequest

from crm_merge import access
from crm_merge.admin.base import ListAdmin
from crm_merge.admin.sites import register
from crm_merge.models import DuplicateSet


@register(DuplicateSet)
class DuplicateSetAdmin(ListAdmin):
    page = "crm_merge:set"
    list_display = ["__str__", "about", "size", "state", "confidence", "origin", "created_at"]
    list_filter = ["state", "confidence", "origin"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[DuplicateSet]:
        return access.visible_sets(request.user).defer("outline", "choices")
