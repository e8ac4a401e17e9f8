"""Template tags for the base template, so that views and hosts need not supply its context."""

from datetime import datetime
from typing import Any

from django import template
from django.apps import apps
from django.conf import settings
from django.contrib.messages import get_messages
from django.utils import timezone
from django.utils.formats import date_format, number_format
from django.utils.translation import gettext as _
from django_htmx.jinja import htmx_script

from crm_merge import access, links
from crm_merge.access import SEE_HISTORY, SEE_REPORT, SEE_RUNS, SEE_SETS
from crm_merge.queries.runs import why_cannot_queue
from crm_merge.registry import model_matches, schemas
from crm_merge.views import admin_links
from crm_merge.views.base import page_url
from crm_merge.views.comparison import alike_rows
from crm_merge.views.formatting import plural
from crm_merge.views.wording import words_for

register = template.Library()

_PERMISSIONS = ("review", "merge", "merge_in_bulk", "undo", "import", "export", "configure")


@register.simple_tag(takes_context=True)
def page_frame(context: template.RequestContext) -> dict[str, Any]:
    """Return the menu, permissions and links for the context's `schema` and `section`."""
    request, schema = context.request, context.get("schema")
    user: Any = request.user
    can = {name: access.allowed(user, name) for name in _PERMISSIONS}
    sections = [
        ("overview", _("Overview"), SEE_SETS),
        ("sets", _("Duplicates"), SEE_SETS),
        ("matches", _("Matches"), SEE_SETS if model_matches(schema) else ()),
        ("history", _("History"), SEE_HISTORY),
        ("runs", _("Runs"), SEE_RUNS),
        ("report", _("Report"), SEE_REPORT),
        ("check_list", _("Check"), ("review",)),
        ("import", _("Import"), ("import",)),
        ("export", _("Export"), ("export",)),
    ]
    menu = [
        {"name": name, "label": label, "url": page_url(name, schema)}
        for name, label, any_of in sections
        if any(can[permission] for permission in any_of) and links.optional(f"crm_merge:{name}")
    ]
    section = context.get("section") or "overview"
    models = [
        {
            "label": plural(other),
            "url": page_url(section, other),
            "current": other is schema,
        }
        for other in (schemas() if schema and len(schemas()) > 1 else ())
        if section != "matches" or model_matches(other)
    ]
    return {
        "user": user,
        "can": can,
        "menu": menu,
        "models": models,
        "messages": get_messages(request),
        "settings_url": admin_links.open_url("rules", request),
        "rules_url": admin_links.url_for("rules", request) if menu or can["configure"] else "",
        "records_url": admin_links.records_url(schema, request) if schema else "",
        "api_url": links.optional("crm_merge:api:docs") if menu else "",
        "no_celery": why_cannot_queue(),
        "password_url": links.optional("password_change"),
        "logout_url": links.optional("logout"),
        # Without that app there is no script to serve, and the pages work as plain forms.
        "htmx": htmx_script() if apps.is_installed("django_htmx") else "",
    }


register.filter("words", words_for)
register.filter("alike_rows", alike_rows)


@register.filter
def grouped(number: int) -> str:
    """Format a count with the language's thousands separator."""
    return number_format(number, use_l10n=settings.USE_I18N, force_grouping=True)


@register.filter
def with_zone(moment: datetime | None) -> str:
    """Format a moment in the current time zone, and name that zone."""
    if not moment:
        return ""
    local = moment.astimezone(timezone.get_current_timezone())
    return f"{date_format(local, 'DATETIME_FORMAT')} {local.tzname()}"
