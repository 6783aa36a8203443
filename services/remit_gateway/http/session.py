"""Signing in to the console and out of it."""

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from remit.client.views import Session
from remit.clock import now
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.http.wire import Authenticated, answer, described, read
from remit_gateway.problems import invalid

_MAX_BODY, _MAX_COOKIE = 64 << 10, 4000

router = APIRouter(prefix="/v1/session", generate_unique_id_function=lambda route: route.name)


class SignIn(Struct, forbid_unknown_fields=True):
    """An API key, a token of the identity provider, or the token of a sign-in link."""

    key: str


@router.post("", **described(Session, 200, SignIn, is_open=True))
async def sign_in(request: Request) -> Response:
    """Sets a cookie that stands for the credential, for up to 12 hours."""
    gateway: Gateway = request.app.state.gateway
    body = await read(request, SignIn, _MAX_BODY)
    caller, cookie = await gateway.door.sign_in(body.key.strip())
    if len(cookie) > _MAX_COOKIE:
        raise invalid("The roles and the scope do not fit a cookie.", "Sign in with fewer roles.")
    return _with_cookie(request, answer(_view(caller)), cookie, caller.expires_at - now())


@router.get("", **described(Session))
async def get_session(call: Authenticated) -> Response:
    """Who the credential is, and what it may do."""
    return answer(_view(call.caller))


@router.delete("", **described(None, 204, is_open=True))
async def sign_out(request: Request) -> Response:
    """Has the browser forget the cookie."""
    return _with_cookie(request, Response(status_code=204), "", 0)


def _with_cookie(request: Request, response: Response, value: str, lasts_ms: int) -> Response:
    response.set_cookie(
        request.app.state.gateway.door.cookie_name,
        value,
        max_age=lasts_ms // 1000,
        # TLS ends in front of the gateway, so only the page's own address tells of it.
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return response


def _view(caller: Caller) -> Session:
    may = [each.name.lower() for each in May if caller.holds(each)]
    who = caller.name, list(caller.roles), dict(caller.scope), caller.local
    return Session(*who, caller.expires_at or None, may)
