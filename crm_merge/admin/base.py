from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from crm_merge import access
from crm_merge.models.base import AboutModel
from crm_merge.views.base import as_id

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin


class ListAdmin(ModelAdmin):
    """A read-only change list for reviewers. Each row links to its page under `crm_merge.urls`."""

    page: str
    ordering = ["-pk"]
    show_full_result_count = False

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access.allowed(request.user, "review")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponseRedirect:
        access.require(request.user, "review")
        pk = as_id(object_id)
        return redirect(self.page, get_object_or_404(self.get_queryset(request), pk=pk).pk)

    @admin.display(description=_("model"))
    def about(self, row: AboutModel) -> str:
        return str(capfirst(row.schema.model._meta.verbose_name))
