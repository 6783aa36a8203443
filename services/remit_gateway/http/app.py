"""The FastAPI application: the routes, health, metrics, and every error as problem+json."""

from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from remit.errors import RemitError
from remit.registry.client import RegistryUnavailable
from remit_gateway import console
from remit_gateway.gateway import Gateway
from remit_gateway.http import fleets, oversight, routes, session
from remit_gateway.http.front import Front
from remit_gateway.http.wire import SCHEMAS, direct, problem
from remit_gateway.problems import Refused, invalid, quoted, unavailable


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        source = "A key from `remit keys create`, or a token of the identity provider."
        key = {"type": "http", "scheme": "bearer", "description": source}
        return super().openapi() | {
            "components": {"schemas": SCHEMAS, "securitySchemes": {"key": key}}
        }


def application(gateway: Gateway) -> FastAPI:
    # FastAPI's documentation pages load their scripts from another host.
    app = _Application(title="Remit", version=version("remit"), docs_url=None, redoc_url=None)
    app.state.gateway = gateway
    app.router.routes.append(direct("/v1/goals", routes.submit_goal))
    app.include_router(routes.router)
    app.include_router(oversight.router)
    app.include_router(session.router)
    app.include_router(fleets.router)
    app.include_router(console.router)
    app.add_middleware(Front, settings=gateway.settings)
    for kind in RemitError, RequestValidationError, HTTPException, ClientDisconnect, Exception:
        app.add_exception_handler(kind, _explain)

    @app.get("/healthz", include_in_schema=False)
    async def healthz() -> Response:
        return Response("ok\n", media_type="text/plain")

    @app.get("/readyz", include_in_schema=False)
    async def readyz() -> Response:
        gateway.require_ready()
        return Response("ok\n", media_type="text/plain")

    @app.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(prometheus.generate_latest(), media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case Refused():
            return problem(error)
        case RegistryUnavailable():
            return problem(unavailable(str(error)))
        case RequestValidationError():
            faults = (f"`{fault['loc'][-1]}`: {fault['msg']}." for fault in error.errors())
            return problem(invalid(" ".join(faults)))
        case HTTPException():
            detail = f"There is no route {request.method} {quoted(request.scope['path'])}."
            return problem(Refused(error.status_code, "no_route", detail, "See /openapi.json."))
        case ClientDisconnect():
            return problem(invalid("The body was cut short.", "Send it again."))
    detail = str(error) if isinstance(error, RemitError) else "The gateway failed."
    return problem(Refused(500, "internal", detail, "See the gateway's log."))
