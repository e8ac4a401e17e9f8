"""The roles that follow from fields' names and types alone."""

import re
from collections.abc import Mapping
from functools import lru_cache

from crm_merge.schema.roles.consent import consent_in
from crm_merge.schema.roles.groups import find_groups, is_money
from crm_merge.schema.roles.role import Role
from crm_merge.schema.roles.words import words_of

_SERVICE = r"(smtp|imap|s?ftp|db|e?mail|login|portal|user|admin|account|api|wifi|web|app|vpn)"
_PASSWORD = rf"(pass ?(word|phrase|code)|passwd|pwd|\bpw|passwort|mot de passe|{_SERVICE} pass)"
_STORED_AS = r"( ?(hash(ed)?|digest|salt|encrypted|enc|value|data|json|plain|raw|\d))*"
_IS_PASSWORD = re.compile(rf"\w*?(\w+ )*{_PASSWORD}{_STORED_AS}")
_SECRET = re.compile(
    r"(\w+ )*(\w*(token|secret)|jwt|bearer|oauth (access|refresh)|session ?id|salt|cvv|cvc"
    r"|t?otp( (seed|key|code))?|(security|secret) answer"
    r"|(api|private|access|secret|auth|session|signing|encryption|ssh|client|activation|reset"
    r"|confirmation|verification|recovery|invite|invitation|unsubscribe|login) ?keys?"
    r"|(activation|reset|verification|recovery|backup|access|auth|security|login|invite|invitation"
    r"|unsubscribe|magic) ?(codes?|hash)|(magic|login|reset|activation) ?(link|url)"
    rf"|(api|oauth|auth|login) credentials|(access|refresh|auth|api|oauth) tokens){_STORED_AS}"
    rf"|((card|security|{_SERVICE}) )?pin( hash)?"
)
_PRIVILEGE = re.compile(
    r"(is )?(super ?(user|admin)|(site |system |org )?admin(istrator)?|moderator)"
    r"|is staff|can (log ?in|admin\w*|manage|edit|delete|approve|publish)( \w+)*"
    r"|has (\w+ )?access"
)
_LEVEL_OF_RIGHTS = re.compile(r"(access|permission|privilege|admin) level")
_EMPLOYER = re.compile(
    r"(primary |associated )*(account|company|organi[sz]ation|employer)( ?(id|name))?"
)
_JOB_DETAIL = re.compile(r"department|division|job ?(function|level|role)|seniority")


def roles_by_name(kinds: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, Role]:
    """A role for each name in `kinds`, which gives its type. Its label is read too."""
    parts = find_groups(kinds)
    roles = {}
    for name, kind in kinds.items():
        role, part = _role(name, labels.get(name, name), kind), parts.get(name)
        if part and role.consent and role.consent.sense == "status":
            role = Role()  # Such as `billing_state`.
        if part and not (role.secret or role.consent):
            role = role.because(f"Its name makes it a part of the {part.group}.", part=part)
        roles[name] = role
    return roles


@lru_cache(maxsize=16_384)
def is_secret_name(name: str, kind: str = "any") -> bool:
    """Whether a value of this type under this name is a password or a token."""
    return _role(name, name, kind).secret


def _role(name: str, label: str, kind: str) -> Role:
    words, role = words_of(name), Role()
    if kind in ("text", "email", "any", "list", "other") or words.endswith("pin"):
        if _IS_PASSWORD.fullmatch(words):
            return role.because("It is named like a password.", secret=True, privilege=True)
        # As text, "credentials" are more often degrees.
        if _SECRET.fullmatch(words) or (words == "credentials" and kind in ("any", "other")):
            return role.because("It is named like a token or a key.", secret=True)
    if (kind == "boolean" and _PRIVILEGE.fullmatch(words)) or _LEVEL_OF_RIGHTS.fullmatch(words):
        return role.because("It is named like a right.", privilege=True)
    if kind not in ("link", "email", "other"):
        # The name decides first: "do_not_email" may well be labelled "Email".
        flag = kind in ("boolean", "any")
        found = [c for text in (name, label) if (c := consent_in(text, is_flag=flag))]
        consent = next((c for c in found if c.sense != "status"), found[0] if found else None)
        if consent and consent.sense != "status":
            noun = "an opt-out" if consent.sense == "opt_out" else "an opt-in"
            return role.because(f"It is named like {noun}.", consent=consent)
        if consent and kind in ("text", "choice"):
            return role.because("It is a status, which may say “unsubscribed”.", consent=consent)
    if kind in ("integer", "decimal", "float", "text", "any") and is_money(name):
        return role.because("It is named like a sum of money.", money=True)
    if _EMPLOYER.fullmatch(words) and kind in ("text", "link", "integer", "any"):
        return Role(job="employer")
    if "bounce" in words:
        return Role(job="bounce")
    return Role(job="detail") if _JOB_DETAIL.fullmatch(words) else role
