import gc
import os

import dj_database_url

# Imports and queries make many objects, so look for garbage less often.
gc.set_threshold(50_000, 10, 10)

SECRET_KEY = "only-for-tests"
ROOT_URLCONF = "tests.libraries.project.urls"
DATABASES = {
    "default": dj_database_url.parse(
        os.environ.get("CRM_MERGE_TEST_DATABASE_URL") or "sqlite://:memory:"
    )
}
if "postgresql" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": "test_libraries"}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
STATIC_URL = "/static/"
CELERY_BROKER_URL = os.environ["CELERY_BROKER_URL"] = "memory://"
INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")),
    *("django.contrib.messages", "django.contrib.staticfiles"),
    *("auditlog", "django_countries", "mptt", "polymorphic", "reversion", "safedelete"),
    *("simple_history", "treebeard", "django_htmx", "crm_merge"),
    "tests.libraries.project.apps.ProjectConfig",
    "django_cleanup.apps.CleanupConfig",
]
# Tables are made straight from the models, which is much quicker.
MIGRATION_MODULES = dict.fromkeys(
    ["admin", "auditlog", "auth", "contenttypes", "crm_merge", "reversion", "sessions"]
)
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [os.path.join(os.path.dirname(__file__), "../../../templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
