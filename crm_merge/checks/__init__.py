"""System checks, which report configuration errors at start-up rather than during a merge.

None of them reads the database. docs/installing.md lists their ids.
"""

from django.core import checks

from crm_merge.checks.pages import check_pages
from crm_merge.checks.project import check_deployment, check_project
from crm_merge.checks.registrations import check_registrations

_TAG = "crm_merge"


def install() -> None:
    for check in (check_project, check_pages, check_registrations):
        checks.register(check, _TAG)
    checks.register(check_deployment, _TAG, deploy=True)
