"""Reduce text in any script to lower-case ASCII words."""

import re

from anyascii import anyascii

_SILENT = re.compile(r"['`.]")
_WORD = re.compile(r"[a-z0-9]+")


def words(text: str) -> list[str]:
    """Lower-case ASCII words, whatever the script, accents and punctuation."""
    plain = (text if text.isascii() else anyascii(text)).lower()
    if plain.isalnum():
        return [plain]
    return _WORD.findall(_SILENT.sub("", plain))


def joined(text: str) -> str:
    """The words of the text, run together."""
    return "".join(words(text))


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def word_map(text: str) -> dict[str, str]:
    """Read `st:street,str ave:avenue` as a mapping from each word to the one before its colon."""
    entries = (entry.split(":") for entry in text.split())
    return {word: head for head, others in entries for word in (head, *others.split(","))}
