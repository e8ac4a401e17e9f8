"""Recognising the fields and values that say not to contact someone.

To write to someone who has opted out is the worse mistake, so doubt counts as a refusal.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

from crm_merge.schema.roles.words import words_of
from merge_rules import is_empty
from merge_rules.placeholders import is_placeholder

Sense = Literal["opt_out", "opt_in", "status"]


def _words(text: str) -> frozenset[str]:
    return frozenset(word.strip() for word in text.split(","))


_YES = _words("yes, y, true, t, 1, x, on, checked, ja, oui, si, sim")
_NO = _words("no, n, false, f, 0, off, unchecked, nein, non, nao, nee")
_REFUSAL = re.compile(
    r"\b(unsub\w*|opt(ed)? ?out|do ?n[o ]?t \w+|suppress(ed)?|spam( reported)?|complained|dnc"
    r"|(black|block) ?listed|abgemeldet|desabonnee?|deceased|no (contact|e ?mails?|marketing))\b"
)
# These refuse in a field that is about consent, but not in any status: a deal can be declined.
_WITHDRAWN = re.compile(r"\b(withdrawn|revoked|declined|denied|refused|objected|cleaned)\b")
_DENIAL = re.compile(
    rf"{_WITHDRAWN.pattern}|\b(rejected|disallowed|forbidden|never|stop(ped)?|blocked|disabled"
    r"|not \w+|non ?subscribed|no \w+)\b"
)
_AGREEMENT = _words("""
    subscribed, opted in, opt in, allow, allowed, send, not opted out, not unsubscribed, ok,
    active, alive, living
""")

_CHANNEL = (
    r"(e ?mail(s|ings?)?|mail(s|ings?|outs?|shots?)?|post(al)?|call(s|ing)?|(tele)?phone|sms|texts?"
    r"|fax(es)?|whats ?app|contact(s|ing|ed)?|(tele)?market(ing)?|solicit(ations?)?|disturb"
    r"|newsletters?|news|promo(s|tions?|tional)?|offers|ads|advertising|campaigns?|updates"
    r"|notifications?|communications?|comms|messages|surveys?|tracking|profiling|werbung)"
)
_FILLER = r"((to|from|of|be|by|for|via|us|me|all|any|our|bulk|direct|further|receive|send) )*"
_OPT_OUT = re.compile(
    r"\b(opt(ed|s)? ?outs?|unsub\w*|dn[cdem]|suppress\w*|(black|block|deny) ?list\w*|robinson\w*"
    r"|abgemeldet|werbe(sperre|verbot|widerspruch)|desabonne\w*|desinscrit\w*|ne pas contacter"
    r"|no contactar|afgemeld|uitgeschreven|spam (complaint|report(ed)?)|marked as spam"
    rf"|(do ?not|don ?t|never|cannot) (allow |want )?{_FILLER}{_CHANNEL})\b"
)
# In a tick box these are refusals. In text or a number, "No. emails" or "Calls blocked" are not.
_OPT_OUT_FLAG = re.compile(
    r"\b((no|stop|block|disable|disallow|exclude|refuses?|declines?|mute|keine?|kein) "
    rf"{_FILLER}{_CHANNEL}|{_CHANNEL} (\w+ )?(stop(ped)?|blocked|disabled|excluded|refused|declined"
    r"|muted|objection|forbidden|denied|paused)|complained|uncontactable)\b"
)
_OTHER_OPT_OUT = re.compile(
    r"\b(deceased|(date|day) of death|death date|died|verstorben|decede|fallecido|overleden"
    r"|do ?not (sell|share|track|process|profile|publish|list|trade|visit)"
    r"|(erasure|deletion) request(ed)?|right to be forgotten"
    r"|restrict(ed)? processing|processing restricted)\b"
)
_OTHER_OPT_OUT_FLAG = re.compile(r"\b(do ?not \w+|dead|gone away|banned|blocked)\b")
_OPT_IN = re.compile(
    r"\b(opt(ed|s)? ?in|subscribed|(e ?mail|mail|contact|market|call)able|einwilligung"
    r"|consentement|consentimiento"
    r"|(accepts?|allows?|allowed|ok|can|may|wants?|agreed?s?|receives?|permits?|permission|consent)"
    rf" {_FILLER}(\w+ )?{_CHANNEL}"
    rf"|{_CHANNEL} (consent(ed)?|permissions?|permitted|allowed|ok|accepted|agreed))\b"
)
_OPT_IN_FLAG = re.compile(
    r"\b(consent(s|ed)?|subscribe[rs]?|gdpr|newsletters?|marketing|mailing list|werbung"
    rf"|(send|enable|get|notify) {_FILLER}(\w+ )?{_CHANNEL}|{_CHANNEL} (enabled|subscription)"
    rf"|{_CHANNEL} ((by|via) )?{_CHANNEL})\b"
    r"|^(promotions|offers|notifications|mailings?)$"
)
_OTHER_OPT_IN_FLAG = re.compile(r"\b(share (with|data|details)|data sharing|double opt ?in)\b")
_NEGATED = re.compile(r"\b(not|no|non|without|withdrawn?|revoked|refused|declined|denied)\b")
_STATUS = re.compile(
    r"\b(status|consent|permission|subscriptions?|preferences?|\w+ state|stage|life ?cycle)\b"
)
_ABOUT_CONSENT = re.compile(rf"\b({_CHANNEL}|consent|permission)\b")
# These say more about a refusal, or record an event. They are not the refusal itself.
_DETAIL = re.compile(
    r"\b(reasons?|mode|method|campaign|title|id|ip|source|url|link|token|key|code|hash|rate|notes?"
    r"|level|double|count|version|sent|opened|clicked|verified|bounced|qualified)\b"
)
_TIME = re.compile(r"\b(time|date|timestamp|at|on)\b")
# A header in capitals has no word breaks: HASOPTEDOUTOFEMAIL.
_RUN_TOGETHER = re.compile(
    r"opt(?:ed)?out|opt(?:ed)?in(?!g)|unsubscribed?|subscribed|donot|^dont|^okto|^can(?=call|text)"
    r"|^no(?=call|mail|sms|text|fax|post|phone)|email(?!able|ing|s\b)|(?<!tele)marketing|newsletter"
    r"|contact(?!able|ing|ed|s\b)|consent(?!e|i|s\b)|deceased|allow(?!ed|s\b)|bulk|postal|status"
    r"|reason|permission|(?<=of)(?:fax|sms|call|text|track)|(?<=[a-z]{4})(?<!up)date\b"
)


@dataclass(frozen=True, slots=True)
class Consent:
    """How a field says "do not contact"."""

    #: An opt-out refuses with yes, a date or any remark, and an opt-in with no. A status refuses
    #: only with a word such as "unsubscribed".
    sense: Sense
    #: False for "deceased" or "do not sell", which name no way of getting in touch.
    about_contact: bool = True
    #: For a status: its name is about consent, so "revoked" or "declined" refuses too.
    is_explicit: bool = False
    #: For a field with choices: the stored values whose label or code refuses.
    choices: frozenset[Any] | None = None

    def with_choices(self, choices: Iterable[tuple[Any, Any]]) -> "Consent":
        """The same for a field that stores 2 or "U", and shows "Unsubscribed"."""
        refusing = (
            code
            for code, label in choices
            if self.refuses(str(label)) or (isinstance(code, str) and is_refusal(code))
        )
        return replace(self, choices=frozenset(refusing))

    def refuses(self, value: Any) -> bool:
        if is_empty(value):
            return False
        if self.choices is not None and isinstance(value, str | int):
            return value in self.choices or (isinstance(value, str) and is_refusal(value))
        if isinstance(value, bool | int | float | Decimal):
            return self.sense != "status" and bool(value) == (self.sense == "opt_out")
        if isinstance(value, list):
            return any(map(self.refuses, value))
        if not isinstance(value, str):
            return self.sense == "opt_out"
        words = words_of(value)
        if words in _AGREEMENT or is_placeholder(value):
            return False
        if _REFUSAL.search(words):
            return True
        if self.sense == "opt_out":
            return words not in _NO
        if self.sense == "status":
            return self.is_explicit and bool(_WITHDRAWN.search(words))
        return words in _NO or bool(_DENIAL.search(words))

    def subject(self, value: Any) -> Any:
        """What a refusing value refuses. Two refusals with one subject say the same."""
        if self.sense != "opt_out" or self.choices is not None or not isinstance(value, str | list):
            return None
        words = words_of(str(value))
        return None if words in _YES or _PLAIN_REFUSAL.fullmatch(words) else words


_PLAIN_WORDS = re.compile(
    rf"\b(unsubscribed?|opt(ed)? ?out|deceased|dnc|(do ?not|don ?t|never) {_FILLER}{_CHANNEL})\b"
)
_PLAIN_REFUSAL = re.compile(r"unsub\w*|opt(ed)? ?out|do not (allow|send)|deceased|[\d ]+")


def is_refusal(text: str) -> bool:
    """Whether the text says "do not contact", whichever field it is in."""
    words = words_of(text)
    return words not in _AGREEMENT and bool(_PLAIN_WORDS.search(words))


def consent_words(name: str) -> str:
    """The name as words, with those that were run together taken apart."""
    spaced = (_RUN_TOGETHER.sub(r" \g<0> ", word) for word in words_of(name).split())
    return " ".join(" ".join(spaced).split())


@lru_cache(maxsize=4096)
def consent_in(name: str, *, is_flag: bool = False) -> Consent | None:
    """What a field's name, or a file's header, says about consent.

    `is_flag` says that it holds yes or no. Then a name such as "newsletter" is enough.
    """
    words = consent_words(name)
    subject, _, topic = name.partition(":")
    if (
        is_flag
        and _OTHER_OPT_IN_FLAG.search(words)
        and not re.search(r"\b(do ?not|don ?t|no|never|out)\b", words)
    ):
        return Consent("opt_in", about_contact=False)
    if _DETAIL.search(consent_words(subject) if topic else words):
        return None
    if _OPT_OUT.search(words) or (is_flag and _OPT_OUT_FLAG.search(words)):
        return Consent("opt_in" if re.search(r"\bnot (opt|unsub)", words) else "opt_out")
    if _OTHER_OPT_OUT.search(words) or (is_flag and _OTHER_OPT_OUT_FLAG.search(words)):
        return Consent("opt_out", about_contact=False)
    if _OPT_IN.search(words) or "consent" in words or (is_flag and _OPT_IN_FLAG.search(words)):
        if _NEGATED.search(words):
            return Consent("opt_out")
        if is_flag or not _TIME.search(words):
            return Consent("opt_in")
    if is_flag or not _STATUS.search(words):
        return None
    return Consent("status", is_explicit=bool(_ABOUT_CONSENT.search(words)))
