"""The entry point of `manage.py` and `crm-merge`."""

import gc
import io
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from crm_merge.jobs import garbage_collector

SETTINGS = "crm_merge.standalone.settings"
_EXTRA = ("axes", "csp", "dj_database_url", "django_celery_beat", "prometheus_client", "whitenoise")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not end a command whose work is done.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] in (["dedupe"], ["demo"]):  # They print their own reports.
        os.environ.setdefault("CRM_MERGE_LOG_LEVEL", "WARNING")
    if not all(map(find_spec, _EXTRA)):
        sys.exit("This command needs an extra: install django-crm-merge[standalone].")
    try:
        chosen = os.environ.setdefault("DJANGO_SETTINGS_MODULE", SETTINGS)
        arguments = list(sys.argv)
        if chosen == SETTINGS and not any(word.startswith("--settings") for word in arguments):
            import_module(SETTINGS)  # Django would hide its error behind "Unknown command".
            if arguments[1:2] in (["migrate"], ["demo"]):
                # Each step of a migration builds the model classes anew, which is much garbage.
                gc.set_threshold(20_000)
            if arguments[1:2] == ["dedupe"]:
                with garbage_collector.loading_for_good():
                    django.setup()
                gc.set_threshold(garbage_collector.THRESHOLD)
                if _passes_checks():
                    arguments.insert(2, "--skip-checks")
        execute_from_command_line(arguments)
    except ImproperlyConfigured as error:
        sys.exit(str(error))


def _passes_checks() -> bool:
    """Run the only system check whose result the environment can change.

    The others would load every page, to check models and URLs that are all our own.
    """
    from crm_merge.checks.project import check_project

    return not check_project()
