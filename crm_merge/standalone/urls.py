from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpResponse
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from crm_merge.api.endpoint import NoRoute

SITE_NAME = "CRM Merge"

admin.site.site_header = admin.site.site_title = SITE_NAME
admin.site.site_url = "/dedupe/"

# The admin's look with the ordinary login form, because reviewers need not be staff.
login = LoginView.as_view(
    template_name="admin/login.html",
    extra_context={"title": "Log in", "site_header": SITE_NAME, "site_title": SITE_NAME},
)

urlpatterns = [
    path("", RedirectView.as_view(url="/dedupe/")),
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    path("accounts/login/", login, name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("dedupe/", include("crm_merge.urls")),
    path("dedupe/api/", RedirectView.as_view(pattern_name="crm_merge:api:docs")),
    re_path("^dedupe/api/.", NoRoute.as_view()),
]
