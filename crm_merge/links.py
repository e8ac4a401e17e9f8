"""Links to pages that a host may not have. This module works without the admin installed."""

from typing import TYPE_CHECKING

from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

if TYPE_CHECKING:
    from django.contrib.admin import AdminSite

#: The admin sites that have our pages, by name.
admin_sites: dict[str, "AdminSite"] = {}


def optional(name: str, *args: object) -> str:
    """Return the URL with this name, or "" if the project has none."""
    try:
        return reverse(name, args=args)
    except NoReverseMatch:
        return ""


def admin_page(name: str, request: HttpRequest | None = None) -> str:
    """Return the URL of one of our admin pages on a site that admits this request, or "".

    The most recently added site is tried first, so the default site is tried last.
    """
    for site in reversed(admin_sites.values()):
        url = optional(f"{site.name}:{name}")
        if url and (request is None or site.has_permission(request)):
            return url
    return ""
