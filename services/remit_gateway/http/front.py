"""What every request and WebSocket passes first: the checks that keep web pages out."""

import time
from urllib.parse import urlsplit

import prometheus_client as prometheus
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.hosts import is_loopback
from remit.settings import Settings
from remit_gateway.http.wire import problem
from remit_gateway.problems import Refused, quoted

ANSWERS = prometheus.Histogram(
    "remit_gateway_request_seconds",
    "Time to answer, long polls included.",
    ["operation", "status"],
    buckets=(0.005, 0.02, 0.1, 0.5, 2, 10, 60),
)
_HEADERS = {b"cache-control": b"no-store", b"x-content-type-options": b"nosniff"}


class Front:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._public = urlsplit(settings.gateway_url)
        self._on_loopback = is_loopback(settings.http_host)
        listed = settings.allowed_origins.replace(",", " ").split()
        self._guests = [origin.lower().rstrip("/") for origin in listed]
        self._app = app
        if self._guests:
            self._app = CORSMiddleware(app, self._guests, ["*"], ["*"], expose_headers=["*"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        # Routes match the path as it was sent, so that an encoded slash stays inside its id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        refused = self._screen(scope)
        if scope["type"] == "websocket":  # Closing it unopened answers the handshake with 403.
            closing = {"type": "websocket.close", "code": 1008}
            return await (send(closing) if refused else self._app(scope, receive, send))
        began = time.perf_counter()

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                usual = (header for header in _HEADERS.items() if header[0] not in own)
                message["headers"] = [*message["headers"], *usual]
                operation = getattr(scope.get("route"), "name", "")
                ANSWERS.labels(operation, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        return await (problem(refused) if refused else self._app)(scope, receive, sending)

    def _screen(self, scope: Scope) -> Refused | None:
        """It also takes the cookies from what another site's page has sent."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        name = host.lower() if host.endswith("]") else host.lower().rsplit(":", 1)[0]
        # A page can point a name of its own at this machine, and then counts as same-origin.
        is_ours = name == self._public.hostname or is_loopback(name.strip("[]"))
        if self._on_loopback and not is_ours:
            return Refused(
                403,
                "unknown_host",
                f"This gateway does not answer to the name {quoted(host)}.",
                "Use its address, or put that name in its REMIT_GATEWAY_URL.",
            )
        own = f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc}"
        is_foreign = origin is not None and origin not in own
        if is_foreign and origin not in self._guests:
            return Refused(
                403,
                "foreign_origin",
                f"This gateway takes no requests from pages of {quoted(origin or '')}.",
                "Call it from a server, or add that origin to its REMIT_ALLOWED_ORIGINS.",
            )
        if is_foreign or headers.get("sec-fetch-site") in ("same-site", "cross-site"):
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"cookie"]
        return None
