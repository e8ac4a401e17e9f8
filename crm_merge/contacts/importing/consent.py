"""Recognising the columns and cells that say not to contact someone.

To write to someone who has opted out is the worse mistake, so doubt counts as an opt-out.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from anyascii import anyascii

from crm_merge.contacts.importing.cells import NO, NO_VALUE, YES
from crm_merge.contacts.models import CustomField

OPT_OUTS = ("email_opt_out", "do_not_call")

REFUSALS = (
    *("unsubscribed", "unsubscribe", "unsub", "opted out", "opt out", "opt-out", "opted-out"),
    *("optout", "opted_out", "opt_out", "do not contact", "do not email", "do not mail"),
    *("do not call", "do not allow", "do not send", "suppressed", "spam reported", "complained"),
    *("blacklisted", "blocklisted", "withdrawn", "revoked", "abgemeldet", "désabonné"),
)
_AGREEMENTS = {"subscribed", "opted in", "opt in", "opt-in", "allow", "send", "not opted out"}

_OUT = re.compile(
    r"\b(opt(ed|s)? ?outs?|unsub\w*|dnc|dne|suppress\w*|(black|block) ?list\w*|abgemeldet"
    r"|desabonne\w*|desinscrit\w*|(do ?not|don t|never|no) ?(allow |send )?(bulk ?)?"
    r"(e ?mail|mail|post|call|phone|contact|sms|text|fax|market|solicit|disturb)(s|ing|al)?)\b"
)
_IN = re.compile(
    r"\b(opt(ed)? ?in|subscribed|emailable|accepts (\w+ )?marketing"
    r"|(ok to|can|may|allow) (e ?mail|call|contact)s?"
    r"|(marketing|e ?mail|sms|phone|newsletter) (consent|permission))\b"
)
_STATUS = re.compile(r"\b(status|consent|permission|subscriptions?|preferences?)\b")
_DETAIL = re.compile(
    r"\b(reasons?|mode|method|campaign|title|id|ip|source|url|link|token|rate|notes?|level"
    r"|double)\b"
)
_TIME = re.compile(r"\b(time|date|timestamp|at|on)\b")
_CALL = re.compile(r"(\b|not)(calls?|calling|phones?|telephone|dnc|telemarketing)\b")
_EMAIL = re.compile(r"e ?mail")
_OTHER_CHANNEL = re.compile(
    r"(\b|not)(fax(es)?|sms|texts?|whats ?app|post|postal|direct mail|mobile|push|track\w*"
    r"|profiling|cookies?|surveys?|sharing|sale)\b"
)
_EVERYTHING = re.compile(r"not ?(contact|solicit|disturb)")


class Kind(Enum):
    #: Yes, a date or any other remark means an opt-out.
    OUT = auto()
    #: No means an opt-out.
    IN = auto()
    #: Only a word such as "unsubscribed" does.
    STATUS = auto()


@dataclass(frozen=True, slots=True)
class Consent:
    kind: Kind
    #: The contact's own opt-outs that a refusal in this column sets.
    sets: tuple[str, ...] = ()
    #: It is about one of several subscriptions.
    is_topic: bool = False

    @property
    def stored(self) -> str:
        return CustomField.Consent.OPT_OUT if self.kind is Kind.OUT else CustomField.Consent.OPT_IN

    def refuses(self, text: str) -> bool:
        word = text.lower()
        if word in REFUSALS or word.startswith(("unsubscribed", "opted out")):
            return True
        if self.kind is Kind.OUT:
            return not (word in NO or word in NO_VALUE or word in _AGREEMENTS)
        return self.kind is Kind.IN and (word in NO or word == "not subscribed")


def consent_in(header: str) -> Consent | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", anyascii(header[:200]))
    words = " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))
    words = re.sub(r"(?<=[a-z]{3})(opted|opt)(?=out)|(?<=optedout)(of)", r" \g<0> ", words)
    subject, _, topic = header.partition(":")
    if _DETAIL.search(subject.lower() if topic else words):
        return None
    if _OUT.search(words):
        kind = Kind.OUT
    elif _IN.search(words) and not _TIME.search(words):
        kind = Kind.OUT if "not subscribed" in words else Kind.IN
    elif _STATUS.search(words):
        kind = Kind.STATUS
    else:
        return None
    return Consent(kind, _channels(words), is_topic=bool(topic))


def _channels(words: str) -> tuple[str, ...]:
    if _EVERYTHING.search(words):
        return OPT_OUTS
    calls = ("do_not_call",) if _CALL.search(words) else ()
    is_email = _EMAIL.search(words) or not (calls or _OTHER_CHANNEL.search(words))
    return ("email_opt_out", *calls) if is_email else calls


def read_opt_out(text: str) -> bool:
    word = text.lower()
    if word in YES or word in REFUSALS:
        return True
    if word in NO or word in _AGREEMENTS:
        return False
    raise ValueError("is neither yes nor no. Write true or false.")


def safeguard(name: str, type_: str, consent: str) -> dict[str, Any] | None:
    """The rule by which a refusal in a custom field outlives a merge."""
    if not consent:
        return None
    if consent == CustomField.Consent.OPT_OUT:
        strategies = {"boolean": "any_true", "text": "merge_all_values", "list": "merge_all_values"}
        return {"strategy": strategies.get(type_, "max")}
    if type_ == "text":
        values = [*REFUSALS, "not subscribed", "no", "false", "0"]
        first: dict[str, Any] = {"by": "ranked", "field": name, "values": values}
    elif type_ in ("boolean", "integer"):
        first = {"by": "lowest", "field": name}
    else:
        return None
    return {"strategy": "always_replace", "priority": [first]}
