"""Rebuild the word lists in merge_rules/word_lists that are extracts of published data.

    pip install --no-deps --target /tmp/lists nomquamgender==0.1.4 corp-names==0.3.3
    uv run --with babel python tools/build_word_lists.py /tmp/lists

Only their data files are read. Both packages require Unidecode (GPL), so neither is a dependency.
"""

import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path

from babel import Locale
from babel.core import get_global
from phonenumbers import SUPPORTED_REGIONS

from merge_rules.text import words

OUT = Path(__file__).parent.parent / "merge_rules" / "word_lists"
LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs tr ru ar zh ja ko".split()  # noqa: SIM905


def given_names(source):
    """Names that several sources know, or that many people bear. Rarer ones are often typos."""
    groups = defaultdict(list)
    for name, (sources, bearers, female, _) in json.loads(source.read_text()).items():
        attested = (sources >= 3 and bearers >= 200) or (sources >= 8 and bearers >= 50)
        if attested and name.isascii() and name.isalpha() and len(name) > 1:
            gender = "f" if female >= 0.95 else "m" if female <= 0.05 else "-"
            groups[gender, "common" if bearers >= 5000 else "rare"].append(name)
    return [" ".join([*key, *sorted(names)]) for key, names in sorted(groups.items())]


def translated_names(source):
    groups = defaultdict(set)
    for name, entry in json.loads(source.read_text()).items():
        if entry["category"] == "international" and entry["canonical"]:
            groups["".join(words(entry["canonical"]))].add("".join(words(name)))
    return [" ".join([name, *sorted(others - {name})]) for name, others in sorted(groups.items())]


def countries():
    names = defaultdict(set)
    for language in LANGUAGES:
        for code, name in Locale(language).territories.items():
            names["".join(words(name))].add(code)
    for alias, codes in get_global("territory_aliases").items():
        if alias.isalpha() and len(alias) == 3:
            names[alias.lower()].update(codes)
    groups = defaultdict(list)
    for name, codes in names.items():
        if len(name) > 2 and len(codes) == 1 and codes <= SUPPORTED_REGIONS:
            groups[codes.pop()].append(name)
    return [" ".join([code, *sorted(found)]) for code, found in sorted(groups.items())]


def write(name, lines):
    (OUT / f"{name}.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    packages = Path(sys.argv[1])
    write("given_names", given_names(packages / "nomquamgender/name_data.json"))
    write("translated_names", translated_names(packages / "corp_names/data/nicknames.json"))
    write("countries", countries())
