"""A contact's tags, which are stored joined by `|` however they were typed."""

import csv
import re
from collections.abc import Iterable

#: Mailchimp's spelling: each tag in quotes, with commas between.
QUOTED = '","'
PRODUCT_SEPARATORS = {
    "Google": " ::: ",
    "Mailchimp": QUOTED,
    "Pipedrive": ", ",
    "Zoho": ",",
    **dict.fromkeys(("Salesforce", "HubSpot", "Outlook"), ";"),
}
_SEPARATORS = [re.compile(pattern) for pattern in (" ?::: ?", " ?[;|] ?", ", ?")]


def separator_in(text: str) -> str:
    """What separates the tags, as it was typed. A comma does only if nothing else does."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        return QUOTED
    return next((found[0] for pattern in _SEPARATORS if (found := pattern.search(text))), "")


def read_tags(text: str, separator: str = "") -> str:
    """Tags as they are stored."""
    separator = (separator or separator_in(text)).strip()
    if separator == QUOTED:
        return join_tags(next(csv.reader([text.replace("\n", " ")], skipinitialspace=True)))
    return join_tags(re.split("[;|]", text) if separator in ";|" else text.split(separator))


def join_tags(tags: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(filter(None, map(str.strip, tags))))


def write_tags(stored: str, separator: str) -> str:
    tags = stored.split("|")
    if separator == QUOTED and stored:
        return ",".join('"{}"'.format(tag.replace('"', '""')) for tag in tags)
    return separator.join(tags)
