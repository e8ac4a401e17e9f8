"""Split a person's name into its parts. Import and matching both use this one parser."""

import re
from functools import lru_cache

from merge_rules.text import joined, word_map, word_set
from merge_rules.word_lists import common_given_names

SALUTATION = "salutation"

#: Each title, with the gender that it states, if it states one.
TITLES = {
    **dict.fromkeys(word_set("mr mister sir herr herrn monsieur senor senhor sr sig signor"), "m"),
    **dict.fromkeys(word_set("dhr heer"), "m"),
    **dict.fromkeys(word_set("mrs ms miss dame frau madame mme mlle senora senhora sra"), "f"),
    **dict.fromkeys(word_set("srta signora sigra mevr mevrouw mw smt dra profa dottssa"), "f"),
    **dict.fromkeys(word_set("mx dr prof professor doctor rev reverend hon capt dott avv"), ""),
    **dict.fromkeys(word_set("ing dring dipling lic drs mgr rabbi pastor fr sgt lt col"), ""),
}
#: Each word for a generation, with its usual form.
GENERATIONS = word_map("""
    jr:jnr,junior,jun,ii,2nd,filho,hijo,fils sr:snr,senior,sen,padre,pere iii:3rd,neto iv:4th
    sobrinho:sobrinho
""")
PARTICLES = word_set("""
    van von der den de del della di da dos das do du la las los le ten ter bin binti bint ibn al el
    st zu af av
""")
#: Words that join two people's names.
CONJUNCTIONS = word_set("and und et och и & +")
#: Words that introduce a former surname.
FORMERLY = word_set("nee geb geborene formerly fka")

_CREDENTIALS = word_set("""
    phd dphil edd psyd pharmd md dds dmd dvm dpt jd llm llb esq esquire mba msc bsc mph msw lcsw
    cpa cfa cfp cma cisa cissp pmp csm cfre sphr rn bsn msn aprn np facs faia aia frcs frcp obe mbe
    cbe qc kc ret retd
""")
#: What follows a doctor's title in German.
_FACULTIES = word_set("med dent vet rer nat pol jur iur habil")
_PATRONYMIC = re.compile(r".+(?:[ое]вич|[ое]вна|ична|[oe]vich|[oe]vna)", re.IGNORECASE)
_COMMONEST_VIETNAMESE = word_set("nguyen tran pham huynh")
_VIETNAMESE = word_set("le hoang phan vu vo dang bui do ho ngo duong ly truong dinh")
# These are also names, so they are credentials only after a comma and in capitals.
_CAPITALS = re.compile(r"[A-Z](?:[A-Z.\-/®]){1,9}|[A-Z][a-z]{0,2}\.?[A-Z][A-Za-z]{0,3}\.?")
_WORD = re.compile(r'\([^()]*\)|"[^"]*"|“[^”]*”|[^\s,]+|,')
NOT_LATIN = re.compile(r"[^\x00-\u036f\u1e00-\u206f]")
_EAST_ASIAN = re.compile(r"[\u3040-\u30ff\u3005\u3400-\u9fff\uac00-\ud7a3]+")


@lru_cache(maxsize=2**14)
def bare(word: str) -> str:
    """A word as the lists in this module spell it. In ASCII, the Arabic name Omar would be "mr"."""
    return word.casefold() if NOT_LATIN.search(word) else joined(word) or word


def split_name(text: str) -> dict[str, str]:
    """Split `Dr. Ana M. de Lisle Jr.` or `de Lisle, Ana M., PhD`, keeping every word as typed.

    The keys are those of `salutation`, `first_name`, `middle_name`, `last_name` and `suffix` that
    the name has. A lone word is a first name.
    """
    pieces, suffix = _without_suffix(_pieces(text))
    if not pieces:
        return {"first_name": text}
    last = pieces.pop(0) if len(pieces) > 1 else []
    given = [word for piece in pieces for word in piece]
    salutation = take_titles(last, keep=1) + take_titles(given, keep=0 if last else 1)
    if (not last and len(given) == 2 and all(map(_EAST_ASIAN.fullmatch, given))) or (
        not last and [bool(_PATRONYMIC.fullmatch(word)) for word in given] == [False, False, True]
    ):
        last, given = given[:1], given[1:]
    elif not last and _is_vietnamese(given):
        last, given = given[:1], [given[-1], *given[1:-1]]
    elif not last and (len(given) > 1 or salutation):
        start = _start_of_surname(given, titled=bool(salutation))
        given, last = given[:start], given[start:]
    size = 3 if len(given) > 2 and bare(given[1]) in CONJUNCTIONS else 1
    while size < len(given) and is_aside(given[size]):
        size += 1
    parts = {
        SALUTATION: salutation,
        "first_name": given[:size],
        "middle_name": given[size:],
        "last_name": last,
        "suffix": suffix,
    }
    return {name: " ".join(words) for name, words in parts.items() if words}


def split_field(text: str, keep: int = 0) -> tuple[list[str], list[str], list[str]]:
    """The titles, the name and the suffixes that were typed into one part of a name.

    The last `keep` words are never titles: Herr and Hon are family names too.
    """
    pieces, suffix = _without_suffix(_pieces(text), least=1)
    name = [word for piece in pieces for word in piece]
    return take_titles(name, keep), name, suffix


def take_titles(words: list[str], keep: int) -> list[str]:
    """Remove the leading titles from `words`, "Mr. and Mrs." included, and return them."""
    count = 0
    while count < len(words) - keep:
        word, rest = bare(words[count]), words[count + 1 :]
        joins = count and word in CONJUNCTIONS and rest and bare(rest[0]) in TITLES
        if word not in TITLES and not joins and not (count and word in _FACULTIES):
            break
        count += 1
    titles, words[:] = words[:count], words[count:]
    return titles


def is_aside(word: str) -> bool:
    """Whether this is a nickname or a remark, in brackets or quotation marks."""
    return word[0] in '("“'


def _pieces(text: str) -> list[list[str]]:
    """The words between commas. What is in brackets is one word."""
    pieces: list[list[str]] = [[]]
    for word in _WORD.findall(text):
        if word == ",":
            pieces.append([])
        elif not pieces[-1] and len(pieces) > 1 and bare(word) in FORMERLY:
            pieces.pop()
            pieces[-1].append(word)
        else:
            pieces[-1].append(word)
    return [piece for piece in pieces if piece]


def _without_suffix(pieces: list[list[str]], least: int = 2) -> tuple[list[list[str]], list[str]]:
    """Take off generations and credentials, but leave at least `least` words."""
    suffix: list[str] = []
    for piece in pieces[:0:-1]:
        if sum(map(len, pieces[:-1])) < least or not _are_credentials(piece, pieces[0]):
            break
        suffix[:0] = pieces.pop()
    for piece in reversed(pieces):
        while piece and sum(map(len, pieces)) > least and _is_suffix(piece[-1]):
            suffix.insert(0, piece.pop())
    return [piece for piece in pieces if piece], suffix


def _is_suffix(word: str) -> bool:
    name = bare(word)
    # These are names as well, unless they are written in small letters or as an abbreviation.
    if name in ("jun", "sen"):
        return word.endswith(".")
    if name in ("pere", "padre"):
        return word.islower()
    return name in GENERATIONS or name in _CREDENTIALS


def _are_credentials(piece: list[str], name: list[str]) -> bool:
    """Whether the words after a comma are credentials, and not the given names of `name`."""
    if all(map(_is_suffix, piece)):
        return True
    if "".join(name).isupper() or bare(name[0]) in PARTICLES:
        return False
    # After a surname, capitals are initials. After a whole name, they are a degree.
    whole = len(name) > 1 and (bare(name[0]) in common_given_names() or bare(name[0]) in TITLES)
    if whole and len(piece) > 1 and len(bare(piece[0])) > 2 and not _has_a_given_name(piece):
        return True
    return all(
        _is_suffix(word)
        or (is_aside(word) and word is not piece[0])
        or (
            _CAPITALS.fullmatch(word)
            and (len(bare(word)) > 2 or (whole and len(bare(word)) == 2))
            and (len(bare(word)) == 2 or bare(word) not in common_given_names())
        )
        for word in piece
    )


def _has_a_given_name(words: list[str]) -> bool:
    return any(len(bare(word)) == 1 or bare(word) in common_given_names() for word in words)


def _is_vietnamese(words: list[str]) -> bool:
    """Whether the name is in Vietnamese order: family name, middle names, given name."""
    if len(words) < 3 or bare(words[-1]) in _COMMONEST_VIETNAMESE:
        return False
    first = bare(words[0])
    return first in _COMMONEST_VIETNAMESE or (
        first in _VIETNAMESE and bare(words[1]) in ("van", "thi")
    )


def _start_of_surname(words: list[str], titled: bool) -> int:
    """The position of the first word of the surname, which takes a former surname with it."""
    end = next((at for at, word in enumerate(words) if at > 1 and bare(word) in FORMERLY), None)
    end = end or len(words)
    while end > 1 and is_aside(words[end - 1]):
        end -= 1
    if end == 1:
        return 0 if titled else len(words)
    if bare(words[end - 2]) in CONJUNCTIONS:
        return len(words)
    particles = (at for at in range(1, end) if bare(words[at]) in PARTICLES)
    start = next(particles, end - 1)
    return start - 2 if start > 2 and words[start - 1] in ("y", "i", "e") else start
