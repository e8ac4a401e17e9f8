"""The pages. A host includes them under any prefix: `include("crm_merge.urls")`."""

from django.urls import include, path

from crm_merge.review import (
    URL_MODULES,
    exporting,
    fixing,
    history,
    listing,
    overview,
    preview,
    runs,
)

app_name = "crm_merge"

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("sets/", listing.sets, name="sets"),
    path("sets/bulk/", listing.bulk, name="bulk"),
    path("sets/<int:pk>/", preview.preview, name="set"),
    path("sets/<int:pk>/next/", preview.skip, name="skip"),
    path("sets/<int:pk>/records/", fixing.fix, name="fix"),
    path("sets/<int:pk>/reopen/", fixing.reopen, name="reopen"),
    path("history/", history.history, name="history"),
    path("history/<int:pk>/", history.merge, name="merge"),
    path("history/<int:pk>/undo/", history.undo, name="undo"),
    path("history/<int:pk>/erase/", history.erase, name="erase"),
    *runs.urlpatterns,
    *exporting.urlpatterns,
    *(path("", include(module)) for module in URL_MODULES),
    path("api/", include("crm_merge.api.urls")),
]
