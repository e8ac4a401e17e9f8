"""What the two ways of matching across models share: their records, and their results."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from django.db.models import QuerySet

from crm_merge.matching.config import MatchConfig
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import shown_score
from crm_merge.models import Confidence
from crm_merge.schema.columns import Column
from crm_merge.schema.matches import ModelMatch
from merge_rules.matching import CrossPair, Explanation, MatchRules, Row, Thresholds

#: The text keys of a source record and of a target record.
Pair: TypeAlias = tuple[str, str]
Rows: TypeAlias = dict[str, Row]


@dataclass(frozen=True, slots=True)
class Scored:
    """How well a pair matches."""

    confidence: str
    score: float
    #: What keeps it from being certain, if that is not in the two records themselves.
    doubt: str = ""

    @classmethod
    def of(cls, pair: CrossPair, thresholds: Thresholds) -> "Scored":
        confidence = pair.confidence.value
        return cls(confidence, shown_score(pair.score, confidence, thresholds), pair.doubt)

    def for_review(self, doubt: str, thresholds: Thresholds) -> "Scored":
        """Return this match as one that only a person may carry out."""
        if self.confidence != Confidence.CERTAIN:
            return self
        likely = Confidence.LIKELY.value
        return Scored(likely, shown_score(self.score, likely, thresholds), doubt)


#: The keys of some source records, and a function from their dismissed pairs to their matches.
Batch: TypeAlias = tuple[Collection[str], Callable[[Collection[Pair]], dict[Pair, Scored]]]


class SideRecords(MatchRecords):
    """Reads the given rules' fields of one of the two models, in the scope that both share."""

    def __init__(
        self, config: MatchConfig, rules: MatchRules, scope: str | None, **only: Any
    ) -> None:
        narrowed = copy(config)
        narrowed.rules = rules
        super().__init__(narrowed)
        #: The model's own rules, under which its records are indexed.
        self.index_config = config
        self._only = only
        if scope != self.schema.scope:
            self.schema = replace(self.schema, scope=scope)

    def query(self) -> QuerySet[Any]:
        return super().query().filter(**self._only)

    @property
    def has_usable_index(self) -> bool:
        """Match keys contain the model's own scope, so a look-up must know it."""
        return self.index_config.schema.scope in (None, self.schema.scope)

    def index_scope(self, row: Row) -> object:
        return row[0] if self.index_config.schema.scope else None


class Matcher:
    """Compares the records of one `ModelMatch`. Make one for each piece of work."""

    source: SideRecords
    target: SideRecords
    thresholds = Thresholds()

    def __init__(self, model_match: ModelMatch, source: MatchConfig, target: MatchConfig) -> None:
        self.model_match = model_match

    def scan(self) -> Iterator[Batch]:
        """Match all the records. A source record is in one batch or, if it has no match, none."""
        raise NotImplementedError

    def score(
        self, sources: Rows, targets: Rows, dismissed: Collection[Pair]
    ) -> dict[Pair, Scored]:
        """Return the matches among these records."""
        raise NotImplementedError

    def explain(self, pairs: Sequence[tuple[Row, Row]]) -> list[Explanation]:
        """Compare each source row with its target row, whatever other records there are."""
        raise NotImplementedError

    def as_targets(self, rows: Iterable[Row]) -> list[Row]:
        """Return source rows as rows of the target's own rules, to look for candidates with."""
        raise NotImplementedError

    @property
    def columns(self) -> Mapping[str, Column]:
        """The columns that an explanation's fields name."""
        return self.source.config.columns | self.target.config.columns
