"""Reduce text in any script to lower-case ASCII words."""

from anyascii import anyascii

_SILENT = b"'`."
#: Lower case for letters and digits, and a space for everything else.
_PLAIN = bytes(ord(c.lower()) if c.isalnum() and c.isascii() else 32 for c in map(chr, range(256)))


def words(text: str) -> list[str]:
    """Lower-case ASCII words, whatever the script, accents and punctuation."""
    plain = text if text.isascii() else anyascii(text)
    return plain.encode().translate(_PLAIN, _SILENT).decode().split()


def joined(text: str) -> str:
    """The words of the text, run together."""
    return "".join(words(text))


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def word_map(text: str) -> dict[str, str]:
    """Read `st:street,str ave:avenue` as a mapping from each word to the one before its colon."""
    entries = (entry.split(":") for entry in text.split())
    return {word: head for head, others in entries for word in (head, *others.split(","))}
