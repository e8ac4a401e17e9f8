"""Parsing a JSON body. It refuses what PostgreSQL or SQLite could not store."""

import json
import math
import re
from typing import IO, Any

from django.utils.translation import gettext as _
from rest_framework.parsers import BaseParser

from crm_merge.api.errors import ApiError

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 32

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        if len(raw := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise ApiError(413, "too_large", _("The body can have at most %d bytes.") % MAX_BYTES)
        try:
            body = json.loads(raw, object_pairs_hook=_parse_object, parse_int=_parse_integer)
        except RecursionError:
            raise _too_deep() from None
        except ValueError as error:
            raise _bad_json(_("The body is not JSON: %s.") % error) from None
        if not isinstance(body, dict):
            raise _bad_json(_("The body must be a JSON object."))
        _check_storable(body, MAX_DEPTH)
        return body


def _bad_json(sentence: str) -> ApiError:
    return ApiError(400, "bad_json", sentence)


def _too_deep() -> ApiError:
    return _bad_json(_("The body can be nested at most %d levels deep.") % MAX_DEPTH)


def _parse_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        _check_storable(name, 0)
        if name in found:
            raise _bad_json(_("The body has “%.60s” twice in one object.") % name)
        found[name] = value
    return found


def _parse_integer(text: str) -> int:
    if len(text) > 20 or abs(number := int(text)) >= 2**63:
        raise _bad_json(_("The body has a whole number that does not fit in 64 bits."))
    return number


def _check_storable(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise _too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            _check_storable(item, levels - 1)
    elif isinstance(value, str) and _UNSTORABLE.search(value):
        raise _bad_json(_("Text cannot contain a NUL character or half of a surrogate pair."))
    elif isinstance(value, float) and not math.isfinite(value):
        raise _bad_json(_("A number cannot be NaN or infinite."))
