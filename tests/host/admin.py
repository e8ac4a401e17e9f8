from django.contrib import admin

from crm_merge.admin import MergeAdminMixin
from tests.host.models import Account, Member, Product


@admin.register(Account, Member, Product)
class HostAdmin(MergeAdminMixin, admin.ModelAdmin):
    pass
