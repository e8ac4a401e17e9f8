"""Matching addresses: records that have a street, but nobody's name."""

from dataclasses import replace

from merge_rules.matching.aspects import (
    DIFFERENT,
    SAME,
    VARIANT,
    define,
)
from merge_rules.matching.facts import Doubts, Facts, Reasons
from merge_rules.matching.profiles.base import Profile
from merge_rules.translation import gettext_noop as _


class AddressProfile(Profile):
    name = "address"
    name_kinds = ("street",)
    details = ("postal_code", "city")
    defaults = {
        kind: replace(aspect, household=0, workplace=0) for kind, aspect in Profile.defaults.items()
    } | {
        "street": define(
            "street",
            same=(0.82, 2e-5),
            variant=(0.08, 2e-5),
            typo=(0.08, 2e-5),
            similar=(0.01, 2e-3),
        ),
        "city": define("city", group="address", same=(0.92, 0.03), typo=(0.06, 1e-3)),
    }

    def vetoes(self, facts: Facts) -> Reasons:
        towns = facts.differ("city") & ~facts.agree("postal_code")
        towns |= facts.are("postal_code", DIFFERENT)
        return {
            _("They are in different flats or suites."): facts.units_differ(),
            _("The addresses differ."): facts.differ("street") | towns,
        }

    def safeguards(self, facts: Facts) -> Doubts:
        # Two customers' rows for one house are not duplicates.
        identified = facts.same("identifier") & facts.are("street", SAME, VARIANT)
        return Doubts(
            conflicts=self.common_conflicts(facts),
            gaps={_("Several people or organisations can have one address."): ~identified},
        )
