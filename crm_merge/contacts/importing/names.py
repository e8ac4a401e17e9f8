"""Splitting a full name. Every word of it ends up in one of the parts."""

SALUTATION = "salutation"

_SALUTATIONS = {"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "rev", "sir", "herr", "frau", "mme"}
_SUFFIXES = {"jr", "sr", "ii", "iii", "iv", "phd", "md", "esq", "cpa", "mba", "dds", "rn"}
_PARTICLES = {
    *("van", "von", "der", "den", "de", "del", "della", "di", "da", "dos", "das", "du", "la"),
    *("le", "ten", "ter", "bin", "ibn", "al", "el", "st", "zu"),
}


def split_name(text: str) -> dict[str, str]:
    """Reads `Dr. Ana M. de Lisle Jr.` and `de Lisle, Ana M.`. A lone word is a first name."""
    pieces = [words for piece in text.split(",") if (words := piece.split())]
    suffix: list[str] = []
    for words in reversed(pieces):
        while words and sum(map(len, pieces)) > 2 and _bare(words[-1]) in _SUFFIXES:
            suffix.insert(0, words.pop())
    pieces = [words for words in pieces if words]
    if not pieces:
        return {"first_name": text}
    last = pieces.pop(0) if len(pieces) > 1 else []
    given = [word for words in pieces for word in words]
    salutation = []
    while len(given) > 1 and _bare(given[0]) in _SALUTATIONS:
        salutation.append(given.pop(0))
    if not last and (len(given) > 1 or salutation):
        particles = (at for at, word in enumerate(given) if at and _bare(word) in _PARTICLES)
        start = next(particles, len(given) - 1)
        given, last = given[:start], given[start:]
    parts = {
        SALUTATION: salutation,
        "first_name": given[:1],
        "middle_name": given[1:],
        "last_name": last,
        "suffix": suffix,
    }
    return {name: " ".join(words) for name, words in parts.items() if words}


def _bare(word: str) -> str:
    return word.replace(".", "").lower()
