"""The WSGI application: `gunicorn crm_merge.standalone.wsgi`."""

from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from crm_merge.jobs.garbage_collector import loading_for_good

with loading_for_good():
    application = get_wsgi_application()
    import_module(settings.ROOT_URLCONF)
