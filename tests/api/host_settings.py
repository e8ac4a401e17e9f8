"""A host with no REST framework app installed, and settings for it that differ in every way."""

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.startswith(("rest_", "drf_"))]
ROOT_URLCONF = "tests.api.host_urls"
ALLOWED_HOSTS = ["testserver"]
DATABASES["default"]["ATOMIC_REQUESTS"] = True
# Tables are made straight from the models, which is much quicker.
MIGRATION_MODULES = dict.fromkeys(
    [
        *(app.rpartition(".")[2] for app in INSTALLED_APPS),
        "crm_merge_schedules",
        "crm_merge_standalone",
    ]
)

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.BasicAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"],
    "DEFAULT_RENDERER_CLASSES": [
        "rest_framework.renderers.JSONRenderer",
        "rest_framework.renderers.AdminRenderer",
    ],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "DEFAULT_FILTER_BACKENDS": ["rest_framework.filters.SearchFilter"],
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "12/hour"},
    "ALLOWED_VERSIONS": ["v9"],
    "PAGE_SIZE": 1,
    "DATETIME_FORMAT": "%d.%m.%y",
    "DATE_FORMAT": "%d.%m.%y",
    "DATE_INPUT_FORMATS": ["%d.%m.%y"],
    "COERCE_BIGINT_TO_STRING": True,
    "NON_FIELD_ERRORS_KEY": "general",
    "STRICT_JSON": False,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "The host's",
    "CAMELIZE_NAMES": True,
    "SCHEMA_PATH_PREFIX_INSERT": "/v9",
    "SECURITY": [{"hosts": []}],
}
