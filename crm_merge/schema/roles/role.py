"""What a field means to a merge, and the names by which `register(roles=...)` says so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from crm_merge.schema.roles.consent import Consent
from crm_merge.schema.roles.groups import GroupPart
from merge_rules.matching import KINDS

_FLAGS = ("secret", "encrypted", "privilege", "bookkeeping", "file", "money")
PLAIN = "plain"
GIVEN = "It is set explicitly."
GROUP_PREFIX = "group:"

#: What `register(roles=...)` takes for a field, besides "group:NAME".
FIELD_ROLES = (*_FLAGS, "opt_out", "opt_in", PLAIN, *KINDS)


@dataclass(frozen=True, slots=True, kw_only=True)
class Role:
    """A field can mean several things at once: an encrypted street is also part of an address."""

    #: A password or token. It is never shown, searched, exported, overridden or merged.
    secret: bool = False
    #: It is merged, but is never plain text in our tables.
    encrypted: bool = False
    #: It gives rights or a way to log in, so it is never gained unattended.
    privilege: bool = False
    #: It belongs to a library, as a position in a tree does.
    bookkeeping: bool = False
    file: bool = False
    money: bool = False
    consent: Consent | None = None
    part: GroupPart | None = None
    match_kind: str = ""
    #: "employer", "detail" or "bounce", for what changes when a person changes jobs.
    job: str = ""
    #: Where each of these came from, for `dedupe inspect`.
    why: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.part.group if self.part else ""

    @property
    def is_given(self) -> bool:
        """Whether the host has corrected it."""
        return GIVEN in self.why

    @property
    def is_withheld(self) -> bool:
        """Whether rules, pages and exports never see the field."""
        return self.secret or self.bookkeeping

    @property
    def names(self) -> list[str]:
        """The role as `register(roles=...)` would give it."""
        names = [flag for flag in _FLAGS if getattr(self, flag)]
        names += [self.consent.sense] if self.consent else []
        names += [GROUP_PREFIX + self.group] if self.part else []
        return [*names, self.match_kind] if self.match_kind else names

    def because(self, why: str, **meaning: Any) -> "Role":
        return replace(self, why=tuple(dict.fromkeys([*self.why, why])), **meaning)

    def named(self, name: str, why: str) -> "Role":
        """This role with one more meaning. A system check reports an unknown name."""
        if name in _FLAGS:
            return self.because(why, **{name: True})
        if name in ("opt_out", "opt_in"):
            return self.because(why, consent=Consent("opt_out" if name == "opt_out" else "opt_in"))
        if name.startswith(GROUP_PREFIX):
            return self.because(why, part=GroupPart(name.removeprefix(GROUP_PREFIX)))
        return self.because(why, match_kind=name) if name in KINDS else self

    def corrected(self, given: str | Iterable[str]) -> "Role":
        """Add what the host says. "plain" first takes away all that was worked out."""
        names = role_names(given)
        role = Role(why=(GIVEN,)) if PLAIN in names else self
        for name in names:
            role = role.named(name, GIVEN)
        return role


def role_names(given: Any) -> list[str]:
    return [str(name) for name in given] if isinstance(given, list | tuple | set) else [str(given)]
