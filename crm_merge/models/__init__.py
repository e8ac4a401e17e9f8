"""Our tables. They refer to a host's rows by content type and text key, not by foreign key."""

from crm_merge.models.clean_ups import CleanUp, CleanUpUndo
from crm_merge.models.cross_matches import CrossMatch, CrossMatchSetup
from crm_merge.models.follow_ups import FollowUp, SetCause
from crm_merge.models.imports import (
    FormerId,
    ImportChange,
    ImportedFile,
    ImportedRow,
    Source,
    SourceMapping,
)
from crm_merge.models.journal import KeptFile, Merge, MergedRecord
from crm_merge.models.matching import (
    MatchEntry,
    MatchKey,
    MatchRuleVersion,
    MatchSetup,
    Scan,
    ScanPart,
    ScanPiece,
)
from crm_merge.models.rules import RuleChange, RuleSet, RuleVersion
from crm_merge.models.runs import Run, RunEntry, RunUndo, UndoEntry
from crm_merge.models.sets import Confidence, DuplicateSet, Member, SearchSetup, Separation, SetEdit
from crm_merge.models.spot_checks import SpotCheck
from crm_merge.models.team import Note, NotedRecord, Visit
from crm_merge.models.uploads import ImportUndo, RowRemark, Upload, UploadPart

__all__ = [
    "CleanUp",
    "CleanUpUndo",
    "Confidence",
    "CrossMatch",
    "CrossMatchSetup",
    "DuplicateSet",
    "FollowUp",
    "FormerId",
    "ImportChange",
    "ImportUndo",
    "ImportedFile",
    "ImportedRow",
    "KeptFile",
    "MatchEntry",
    "MatchKey",
    "MatchRuleVersion",
    "MatchSetup",
    "Member",
    "Merge",
    "MergedRecord",
    "Note",
    "NotedRecord",
    "RowRemark",
    "RuleChange",
    "RuleSet",
    "RuleVersion",
    "Run",
    "RunEntry",
    "RunUndo",
    "Scan",
    "ScanPart",
    "ScanPiece",
    "SearchSetup",
    "Separation",
    "SetCause",
    "SetEdit",
    "Source",
    "SourceMapping",
    "SpotCheck",
    "UndoEntry",
    "Upload",
    "UploadPart",
    "Visit",
]
