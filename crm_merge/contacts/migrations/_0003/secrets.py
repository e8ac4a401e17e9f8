"""Replace the values of custom fields that are named like a password or a token by hashes."""

import json
import re
from collections.abc import Collection
from typing import Any

from django.utils.crypto import salted_hmac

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


def is_secret(name: str) -> bool:
    words = " ".join(re.findall("[a-z]+|[0-9]+", re.sub("__p?c$", "", name[:200].lower())))
    return bool(_IS_PASSWORD.fullmatch(words) or _SECRET.fullmatch(words))


def masked(values: dict[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    def mask(name: str) -> dict[str, str]:
        text = json.dumps([0, name, values[name]])
        digest = salted_hmac("crm_merge.imported_row", text, algorithm="sha256").hexdigest()
        return {"$masked": digest[:12]}

    return values | {name: mask(name) for name in secrets if name in values}
