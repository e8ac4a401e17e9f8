"""Links to pages that a host may not have. This module works without the admin installed."""

from typing import TYPE_CHECKING

from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse

if TYPE_CHECKING:
    from django.contrib.admin import AdminSite

#: The sites that a host has given our admin pages to, by name.
admin_sites: dict[str, "AdminSite"] = {}


def optional(name: str) -> str:
    """The URL of that name, or nothing."""
    try:
        return reverse(name)
    except NoReverseMatch:
        return ""


def admin_page(name: str, request: HttpRequest | None = None) -> str:
    """The URL of one of our admin pages, on a site that lets this request in, or nothing.

    The site that got them last comes first, so the default site comes last.
    """
    for site in reversed(admin_sites.values()):
        url = optional(f"{site.name}:{name}")
        if url and (request is None or site.has_permission(request)):
            return url
    return ""
