"""What users' programs depend on is still there.

`public_interface.txt` has one line for each such name. Add a line when you document a name.
Removing or changing one breaks users' programs, and needs an upgrade step in the changelog.
"""

import inspect
import pkgutil
from argparse import _SubParsersAction
from pathlib import Path

from django.apps import apps
from django.contrib.staticfiles import finders
from django.core.management import get_commands, load_command_class
from django.template import TemplateDoesNotExist
from django.template.loader import get_template
from django.urls import URLResolver, get_resolver
from django.urls.resolvers import RegexPattern

from crm_merge.conf import DEFAULTS
from crm_merge.standalone import celery_app

PINNED = Path(__file__).with_name("public_interface.txt")


def python_names(dotted_paths):
    """Each name that can be imported, and each option that it takes by keyword."""
    for path in dotted_paths:
        try:
            value = pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            continue
        yield f"python {path}"
        if (
            inspect.isfunction(value)
            or inspect.ismethod(value)
            or hasattr(value, "__dataclass_fields__")
        ):
            yield from (f"python {path} {keyword}=" for keyword in keywords(value))


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def commands():
    for name in ("dedupe", "demo"):
        command = load_command_class(get_commands()[name], name)
        yield from arguments(f"command {name}", command.create_parser("manage.py", name))


def arguments(prefix, parser):
    yield prefix
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for name, subparser in action.choices.items():
                yield from arguments(f"{prefix} {name}", subparser)
        else:
            for flag in action.option_strings:
                yield f"{prefix} {flag}"
                yield from (f"{prefix} {flag} {choice}" for choice in action.choices or ())
            if not action.option_strings:
                yield from (f"{prefix} {choice}" for choice in action.choices or ())


def routes(patterns, prefix="/", namespace=""):
    for entry in patterns:
        path = prefix + str(entry.pattern)
        if isinstance(entry, URLResolver):
            inner = f"{namespace}{entry.namespace}:" if entry.namespace else namespace
            yield from routes(entry.url_patterns, path, inner)
        elif entry.name and not isinstance(entry.pattern, RegexPattern):
            yield f"route {namespace}{entry.name} {path}"


def api_operations(client):
    document = client.get("/dedupe/api/schema/", headers={"Accept": "application/json"}).json()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"api {operation['operationId']} {method.upper()} {path}"


def tasks():
    celery_app.loader.import_default_modules()
    for name, task in celery_app.tasks.items():
        yield f"task {name}"
        yield from (f"task {name} {keyword}=" for keyword in keywords(task.run))


def tables_and_permissions():
    for model in apps.get_models(include_auto_created=True):
        meta = model._meta
        yield f"table {meta.db_table}"
        names = [f"{action}_{meta.model_name}" for action in meta.default_permissions]
        names += [name for name, _label in meta.permissions]
        yield from (f"permission {meta.app_label}.{name}" for name in names)


def templates(paths):
    for path in paths:
        try:
            get_template(path)
        except TemplateDoesNotExist:
            continue
        yield f"template {path}"


def current_interface(pinned, client):
    def named(kind):
        return {line.split()[1] for line in pinned if line.startswith(f"{kind} ")}

    yield from python_names(named("python"))
    yield from commands()
    yield from routes(get_resolver().url_patterns)
    yield from api_operations(client)
    yield from tasks()
    yield from tables_and_permissions()
    yield from (f"setting {name}" for name in DEFAULTS)
    yield from templates(named("template"))
    yield from (f"static {path}" for path in named("static") if finders.find(path))


def test_every_public_name_still_exists(admin_client):
    pinned = set(PINNED.read_text().splitlines()) - {""}

    assert sorted(pinned - set(current_interface(pinned, admin_client))) == []
