"""The Salesforce script's summary page, and its download."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest
from django.shortcuts import render
from django.views.decorators.http import require_safe

from crm_merge.errors import Refused
from crm_merge.exports.responses import dated_name, written_file
from crm_merge.exports.salesforce.script import make_script
from crm_merge.views.base import chosen_schema, page, page_url, redirect_to


@page("export")
@require_safe
def script(request: HttpRequest) -> Any:
    """Show what the script does and leaves out, or with `format=zip` send it."""
    schema, source = chosen_schema(request), request.GET.get("source", "")
    try:
        made = make_script(request.user, source)
    except Refused as refusal:
        return redirect_to(request, page_url("export", schema), str(refusal), messages.ERROR)
    if request.GET.get("format") == "zip":
        name = f"{dated_name('salesforce script')}.zip"
        return written_file(made.write_zip, name, "application/zip")
    context = {
        "schema": schema,
        "section": "export",
        "script": made,
        "download_url": page_url("export_script", schema, source=source, format="zip"),
        "back_url": page_url("export", schema),
    }
    return render(request, "crm_merge/export/script.html", context)
