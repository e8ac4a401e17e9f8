"""The WSGI application: `gunicorn crm_merge.standalone.wsgi`."""

from django.core.wsgi import get_wsgi_application

application = get_wsgi_application()
