"""Scans: starting one, and following it."""

from typing import Any

from django.urls import path

from crm_merge import access, actions
from crm_merge.api import fields, lookups
from crm_merge.api.endpoint import Endpoint, Paging, operation
from crm_merge.api.fields import Serializer, StrictSerializer
from crm_merge.api.lookups import find
from crm_merge.models import Scan


class ScanFilter(Paging):
    model = fields.model_field()
    state = fields.Choice(Scan.State.values, required=False)


class NewScanSerializer(StrictSerializer):
    example = {"incremental": False}

    model = fields.model_field()
    incremental = fields.Boolean(default=False, help_text="Compare only new and changed records.")
    where = fields.where_field()


class ScanSerializer(Serializer):
    id = fields.Integer()
    model = fields.ModelLabel()
    state = fields.Choice(Scan.State.values)
    incremental = fields.Boolean()
    where = fields.where_field()
    stage = fields.Text(allow_blank=True)
    percent = fields.Integer()
    records = fields.Integer(
        allow_null=True, help_text="Like each total, null for a user whom `visible_to` limits."
    )
    sets_created = fields.Integer(allow_null=True)
    sets_updated = fields.Integer(allow_null=True)
    sets_closed = fields.Integer(allow_null=True)
    matches_opened = fields.Integer(
        allow_null=True, help_text="New matches with the records of other models."
    )
    matches_closed = fields.Integer(allow_null=True)
    problem = fields.Text(source="error", allow_blank=True, help_text="Why it failed.")
    created_at = fields.DateTime()
    finished_at = fields.DateTime(allow_null=True)


class Scans(Endpoint):
    @operation("list_scans", needs=("configure",), query=ScanFilter, returns=ScanSerializer)
    def get(self) -> Any:
        """List scans, newest first"""
        scans = lookups.listed(Scan.objects.all(), self.params)
        return self.page(
            self.filtered(scans, state="state"),
            lambda page: [access.scan_as_seen_by(self.user, scan) for scan in page],
            newest_first=True,
        )

    @operation(
        "start_scan",
        needs=("configure",),
        body=NewScanSerializer,
        returns=ScanSerializer,
        status=202,
        fails=(409,),
    )
    def post(self) -> Any:
        """Have a worker scan a model for duplicates"""
        model = lookups.schema_named(self.params.pop("model", None)).model
        return actions.start_scan(model, user=self.user, **self.params)


class OneScan(Endpoint):
    @operation("get_scan", needs=("configure",), returns=ScanSerializer)
    def get(self, id: int) -> Any:
        """Follow a scan"""
        scan = find(lookups.for_model(Scan.objects.all(), None), id)
        return access.scan_as_seen_by(self.user, scan)


urlpatterns = [
    path("scans/", Scans.as_view(), name="scans"),
    path("scans/<int:id>/", OneScan.as_view(), name="scan"),
]
