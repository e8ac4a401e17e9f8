"""A host with no admin, no logout page, and its own prefix."""

from django.urls import include, path

urlpatterns = [path("tools/dupes/", include("crm_merge.urls"))]
