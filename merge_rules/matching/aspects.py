"""What is compared, the grades that a comparison can give, and what each is worth at first.

An *aspect* is one thing known about a record, such as its email addresses, whichever fields hold
them. The numbers here are starting points: a scan adapts them to the table.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from merge_rules.matching.rules import FieldRule


class Grade(IntEnum):
    """How alike two values are, from best to worst."""

    SAME = 0
    SHARED = 1  # the same, but by its nature not one person's: info@, an office line
    VARIANT = 2  # a nickname, part of a double name, a number without its area code
    TYPO = 3
    INITIAL = 4
    SIMILAR = 5
    DIFFERENT = 6
    MISSING = 7


#: The grades as plain numbers, for arrays. NumPy is several times slower with an enum's members.
SAME, SHARED, VARIANT, TYPO, INITIAL, SIMILAR, DIFFERENT, MISSING = map(int, Grade)

Chances = dict[Grade, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Aspect:
    name: str
    kind: str
    #: Per grade: its chance between two records of one person, and between two strangers.
    chances: Chances
    #: The least chance that strangers share a value, however rare it is in the table.
    floor: float = 0
    #: The chance that two people of one household, or of one workplace, share the value.
    household: float = 0
    workplace: float = 0
    #: Aspects of one group rise and fall together, so the group counts once.
    group: str = ""
    #: The most that a scan may learn for the chance that one person's values are DIFFERENT. If
    #: more pairs differ than that, they are relatives or branches, and not a kind of duplicate.
    most_different: float = 1
    rules: tuple[FieldRule, ...] = ()

    @cached_property
    def pool(self) -> str:
        """First and last names are counted together, because they get swapped."""
        return "name" if self.kind in ("first_name", "last_name") else self.name

    @cached_property
    def weight(self) -> float:
        return max(rule.weight for rule in self.rules)

    @cached_property
    def muted(self) -> set[str]:
        """The fields that are not compared, since they weigh nothing while others of theirs do."""
        if self.kind in NAME_PARTS or not self.weight:
            return set()
        return {rule.field for rule in self.rules if not rule.weight and not rule.must}


def define(
    kind: str,
    *,
    floor: float = 0,
    household: float = 0,
    workplace: float = 0,
    group: str = "",
    most_different: float = 1,
    **grades: tuple[float, float],
) -> Aspect:
    """An aspect with these chances by grade. DIFFERENT gets what is left."""
    chances = {Grade[name.upper()]: pair for name, pair in grades.items()}
    one, strangers = (1 - sum(side) for side in zip(*chances.values(), strict=True))
    chances[Grade.DIFFERENT] = (one, strangers)
    return Aspect(
        name=kind,
        kind=kind,
        chances=chances,
        floor=floor,
        household=household,
        workplace=workplace,
        group=group,
        most_different=most_different,
    )


# fmt: off
DEFAULTS = {aspect.kind: aspect for aspect in (
    define("first_name", household=0.01, floor=2e-4, most_different=0.15,
          same=(0.787, 5e-3), variant=(0.08, 2e-3), typo=(0.06, 5e-4), initial=(0.04, 0.06),
          similar=(0.025, 0.01)),
    define("last_name", household=0.85, floor=2e-5, most_different=0.15,
          same=(0.875, 1e-3), variant=(0.025, 3e-4), typo=(0.065, 3e-4), initial=(0.005, 0.06),
          similar=(0.015, 3e-3)),
    define("middle_name", household=0.02, floor=2e-3,
          same=(0.4, 0.01), typo=(0.03, 2e-3), initial=(0.53, 0.07)),
    define("suffix", floor=0.3, same=(0.99, 0.4)),
    define("gender", household=0.3, floor=0.5, same=(0.98, 0.5)),
    define("birthdate", household=0.03, floor=3e-5,
          same=(0.9, 6e-5), typo=(0.06, 2e-3), similar=(0.02, 0.01)),
    define("email", household=0.1, workplace=0.002,
          same=(0.65, 1e-6), shared=(0.03, 1e-5), variant=(0.002, 1e-5), typo=(0.04, 1e-5),
          similar=(0.01, 1e-3)),
    define("email_domain", household=0.3, workplace=1, group="employer", same=(0.8, 2e-3)),
    define("phone", household=0.7, workplace=0.6,
          same=(0.3, 1e-6), shared=(0.4, 1e-5), variant=(0.02, 1e-6), typo=(0.03, 2e-5)),
    define("company", household=0.3, workplace=1, group="employer",
          same=(0.72, 1e-3), variant=(0.04, 5e-4), typo=(0.06, 1e-4)),
    define("website", household=0.3, workplace=1, group="employer", same=(0.85, 1e-4)),
    define("job_title", household=0.05, workplace=0.05, floor=2e-3,
          same=(0.6, 0.02), typo=(0.03, 1e-3)),
    define("street", household=1, workplace=1, group="address",
          same=(0.6, 1e-4), variant=(0.05, 2e-5), typo=(0.08, 2e-5), similar=(0.04, 5e-4)),
    define("unit", household=1, workplace=1, group="address", floor=2e-3,
          same=(0.7, 0.02), typo=(0.08, 2e-3)),
    define("postal_code", household=1, workplace=1, group="address",
          same=(0.75, 4e-3), typo=(0.05, 0.01), similar=(0.03, 0.02)),
    define("city", household=1, workplace=1, group="address",
          same=(0.76, 0.03), typo=(0.06, 1e-3)),
    define("region", household=1, workplace=1, group="address", floor=0.02, same=(0.88, 0.2)),
    define("country", household=1, workplace=1, group="address", floor=0.3, same=(0.95, 0.7)),
    define("identifier", household=0.002, workplace=0.002, same=(0.96, 1e-7), typo=(0.02, 1e-4)),
    define("text", same=(0.8, 1e-3), variant=(0.03, 1e-3), typo=(0.08, 2e-4)),
    define("value", household=0.5, workplace=0.5, floor=1e-3, same=(0.9, 0.1)),
)}
# fmt: on

#: These are read together, since any of them can turn up in any name field: "Mrs Smith Jr".
NAME_PARTS = ("first_name", "middle_name", "last_name", "suffix", "gender")
