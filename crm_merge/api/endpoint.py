"""What every route shares. Of the host's REST framework settings, only authentication and
throttling apply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from rest_framework import exceptions, serializers
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import BasePermission
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from crm_merge import access
from crm_merge.api import errors
from crm_merge.api.errors import Failure
from crm_merge.api.fields import Input, Shape, id_filter
from crm_merge.api.parsing import JsonParser
from crm_merge.sweep.timer import sweep_if_no_worker

PAGE_SIZE = 50
MAX_PAGE_SIZE = 200

Handler = Callable[..., Any]


class Paging(Input):
    limit = serializers.IntegerField(
        default=PAGE_SIZE, min_value=1, max_value=MAX_PAGE_SIZE, help_text="The size of a page."
    )
    after = id_filter("The last id of the page before. `next` has it filled in.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """One method of one route. It is enforced and documented from this one description."""

    name: str
    #: Any one of these permissions opens it: ours by bare name, another app's in full.
    #: Without any, it is for the handler to check.
    needs: tuple[str, ...]
    query: type[Shape] = Input
    body: type[Shape] | None = None
    returns: type[Shape] | None = None
    status: int = 200
    #: The statuses of its errors, beyond those that any route can give.
    fails: tuple[int, ...] = ()

    @property
    def paged(self) -> bool:
        return issubclass(self.query, Paging)


def operation(name: str, **options: Any) -> Callable[[Handler], Handler]:
    """The handler finds its checked input in `self.asked`, and returns what `returns` reads."""
    spec = Operation(name=name, **options)

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def checked(self: "Endpoint", request: Request, **path: Any) -> Response:
            self.asked = _valid(spec.query, _query(request))
            if request.method in ("POST", "PUT", "PATCH"):
                self.asked |= self.read_body(spec.body or Input)
            result = handler(self, **path)
            if isinstance(result, Response):
                return result
            if spec.returns and spec.paged:
                result["results"] = spec.returns(result["results"], many=True).data
            elif spec.returns:
                result = spec.returns(result).data
            return Response(result, spec.status)

        checked.operation = spec  # type: ignore[attr-defined]
        return checked

    return decorate


def _valid(shape: type[Shape], data: Any) -> dict[str, Any]:
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def _query(request: Request) -> dict[str, Any]:
    for name, given in request.query_params.lists():
        if len(given) > 1:
            raise errors.bad_request(name[:100], _("Give it only once."))
    # People add ?format=json by habit, and it is what they get.
    return {n: v for n, v in request.query_params.items() if (n, v) != ("format", "json")}


class Permitted(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        user: Any = request.user
        if not (user and user.is_authenticated):
            raise exceptions.NotAuthenticated
        spec = view.operation_for(request.method)
        if not spec or not spec.needs:
            return True
        if "." not in spec.needs[0]:
            access.require(user, *spec.needs)
        elif not any(map(user.has_perm, spec.needs)):
            sentence = _("Ask an administrator for the permission %s.") % spec.needs[0]
            raise exceptions.PermissionDenied(sentence)
        return True


class AlwaysJson(DefaultContentNegotiation):
    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class Renderer(JSONRenderer):
    # Escaping also carries text that UTF-8 cannot, should a host's JSON column hold any.
    ensure_ascii = compact = strict = True


class Endpoint(APIView):
    http_method_names = ["get", "head", "post", "put", "patch", "delete"]
    permission_classes = [Permitted]
    parser_classes = [JsonParser]
    renderer_classes = [Renderer]
    content_negotiation_class: Any = AlwaysJson
    versioning_class = None
    #: Keeps these routes out of the host's own schema.
    schema: Any = None

    asked: dict[str, Any]

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        # Actions choose their own transactions, and retry them.
        return transaction.non_atomic_requests(never_cache(super().as_view(**options)))

    @classmethod
    def operation_for(cls, method: str) -> Operation | None:
        handler = getattr(cls, "get" if method == "HEAD" else method.lower(), None)
        return getattr(handler, "operation", None)

    def get_authenticators(self) -> list[Any]:
        classes: Any = api_settings.DEFAULT_AUTHENTICATION_CLASSES
        return [authenticator() for authenticator in classes]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        sweep_if_no_worker()

    def get_exception_handler(self) -> Any:
        return errors.handle

    def perform_authentication(self, request: Request) -> None:
        # PostgreSQL raises an error if it is asked for such a token.
        if "\0" in request.headers.get("Authorization", ""):
            raise exceptions.AuthenticationFailed
        super().perform_authentication(request)

    @property
    def user(self) -> Any:
        return self.request.user

    def body(self) -> Any:
        headers = self.request.headers
        if "Transfer-Encoding" in headers and not headers.get("Content-Length"):
            # Django would read it as empty, and a merge would go ahead without its choices.
            raise Failure(411, "length_required", _("Send the body with a Content-Length."))
        return self.request.data or {}

    def read_body(self, shape: type[Shape]) -> dict[str, Any]:
        return _valid(shape, self.body())

    def filtered(self, rows: QuerySet[Any], **lookups: str) -> QuerySet[Any]:
        """Apply the parameters that were given, each through its look-up."""
        given = lookups.keys() & self.asked.keys()
        return rows.filter(**{lookups[name]: self.asked[name] for name in given})

    def page(
        self,
        rows: QuerySet[Any],
        complete: Callable[[list[Any]], Sequence[Any]] = list,
        *,
        newest_first: bool = False,
    ) -> dict[str, Any]:
        """Pages follow ids, so a client that merges what it lists skips nothing."""
        limit, count = self.asked["limit"], rows.count()
        if after := self.asked.get("after"):
            rows = rows.filter(pk__lt=after) if newest_first else rows.filter(pk__gt=after)
        found = list(rows.order_by("-pk" if newest_first else "pk")[: limit + 1])
        link = None
        if len(found) > limit:
            here = self.request.build_absolute_uri()
            link = replace_query_param(here, "after", found[limit - 1].pk)
        return {"count": count, "next": link, "results": complete(found[:limit])}


class NoRoute(Endpoint):
    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        sentence = _("The API has no such address. Its addresses end with a slash.")
        raise Failure(404, "not_found", sentence)
