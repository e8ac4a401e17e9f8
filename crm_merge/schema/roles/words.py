"""Splitting a field's name, or a file's header, into words."""

import re
from functools import lru_cache

from anyascii import anyascii

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[a-z]+|[0-9]+")
# Salesforce ends the name of a custom field with __c, or __pc on a person account.
_ENDING = re.compile(r"__p?c$", re.IGNORECASE)


def words_of(name: str) -> str:
    """`HasOptedOut__c`, `has_opted_out` and `Has opted-out?` all give "has opted out"."""
    return _words_of(name[:200])


@lru_cache(maxsize=10_000)
def _words_of(name: str) -> str:
    spaced = _CAMEL_CASE.sub(" ", anyascii(_ENDING.sub("", name)))
    return " ".join(_WORD.findall(spaced.lower()))


def letters_of(name: str) -> str:
    """The same without spaces, for names that are written as one word."""
    return words_of(name).replace(" ", "")
