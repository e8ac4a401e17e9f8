"""What the records of a table are: people, organisations, addresses or other things."""

from collections.abc import Mapping
from functools import lru_cache

from merge_rules.matching.aspects import Aspect
from merge_rules.matching.profiles.address import AddressProfile
from merge_rules.matching.profiles.base import Profile
from merge_rules.matching.profiles.organisation import OrganisationProfile
from merge_rules.matching.profiles.person import PersonProfile
from merge_rules.matching.rules import MatchRules

__all__ = ["Profile", "aspects_of", "profile_of"]


def profile_of(rules: MatchRules) -> Profile:
    """The profile that these rules match with. The kind of field that names a record decides."""
    kinds = {rule.kind for rule in rules.fields}
    if kinds & {"first_name", "last_name", "full_name"}:
        return PersonProfile()
    if "company" in kinds:
        return OrganisationProfile()
    if "street" in kinds and not kinds & {"text", "email"}:
        return AddressProfile()
    return Profile()


@lru_cache(maxsize=64)
def aspects_of(rules: MatchRules) -> Mapping[str, Aspect]:
    """The aspects that these rules compare, by name."""
    return profile_of(rules).aspects(rules)
