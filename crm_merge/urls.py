"""The pages. A host includes them under any prefix: `include("crm_merge.urls")`."""

from django.urls import URLPattern

app_name = "crm_merge"

urlpatterns: list[URLPattern] = []
