"""An admin site of a host's own, with none of our mixins."""

from django.contrib import admin
from django.urls import path

from crm_merge.standalone.urls import urlpatterns as ours
from tests.host.topics.journal import Checkup, Correspondent, Patient, Surgery


class CheckupInline(admin.TabularInline):
    model = Checkup
    extra = 0


class PatientInline(admin.TabularInline):
    model = Patient
    fields = ["name", "title", "do_not_email"]
    extra = 0


site = admin.AdminSite(name="clinic")
site.register(
    Patient,
    fields=["name", "email", "title", "do_not_email"],
    list_display=["name", "title", "do_not_email"],
    list_editable=["title", "do_not_email"],
    inlines=[CheckupInline],
    save_as=True,
)
site.register(Surgery, inlines=[PatientInline])
site.register([Checkup, Correspondent])

urlpatterns = [path("clinic/", site.urls), *ours]
