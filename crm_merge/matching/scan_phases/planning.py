"""The start of a scan: deciding whether it can be incremental, and dividing the table."""

from math import ceil
from uuid import uuid4

from django.db.models import Max

from crm_merge.matching import unindexed
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.scan_phases.part import ScanPlan
from crm_merge.models import DuplicateSet, Scan
from crm_merge.registry import model_matches
from crm_merge.storage.transactions import atomically

RECORDS_PER_PART = 25_000


def parts_for(records: int) -> int:
    return max(1, ceil(records / RECORDS_PER_PART))


def plan_scan(scan: Scan, config: MatchConfig) -> ScanPlan:
    schema = config.schema
    config.sample_again()
    atomically(config.begin_scan)
    pks = MatchRecords(config).query().order_by("pk").values_list("pk", flat=True)
    records = pks.count()
    size, last_keys, rest = ceil(records / parts_for(records)), [], pks
    for _part in range(parts_for(records) - 1):
        for last in rest[size - 1 : size]:
            last_keys.append(schema.table.key(last))
            rest = pks.filter(pk__gt=last)
    return ScanPlan(
        token=uuid4().hex,
        incremental=_may_be_incremental(scan, config, records),
        rules_digest=config.digest,
        keys_digest=config.keys_digest,
        records=records,
        last_keys=last_keys,
        last_set_id=DuplicateSet.objects.aggregate(last=Max("pk"))["last"] or 0,
        indexed_until=unindexed.high_water_mark(schema, records),
        keys_missing=config.stored.filing,
        model_matches=[[match.source.label, match.target.label] for match in model_matches(schema)],
    )


def _may_be_incremental(scan: Scan, config: MatchConfig, records: int) -> bool:
    """Whether it was asked for, the last scan ended well, and its statistics still fit."""
    # An attempt that was cut short may have stored part of its result.
    if not scan.incremental or scan.stage:
        return False
    earlier = Scan.objects.filter(content_type=scan.content_type_id, pk__lt=scan.pk).order_by("-pk")
    last, full = earlier.first(), earlier.filter(incremental=False).first()
    # A scan with a filter has indexed the records outside it, but did not compare them.
    if not (last and full) or last.rules_digest != config.digest or last.where:
        return False
    return abs(records - full.records) <= full.records / 5
