"""The gateway's process: its protocols in front, the follower behind, on one event loop."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import AsyncExitStack, suppress

import structlog
import uvicorn
import uvloop
from starlette.routing import Route, WebSocketRoute

from remit.errors import RemitError
from remit.open_files import allow_connections
from remit.settings import Settings
from remit_gateway.gateway import Gateway
from remit_gateway.http.app import application
from remit_gateway.mcp_server import endpoint as mcp
from remit_gateway.operations import sessions
from remit_gateway.skins import max_message_bytes, refusal
from remit_gateway.websocket import endpoint as websocket
from remit_gateway.websocket.protocol import Protocol

logger = structlog.get_logger()


def serve(settings: Settings) -> None:
    # These log each retry of an outage. The follower says once what it is waiting for.
    for library in "aiokafka", "psycopg.pool":
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # Piled-up records would have the collector walk the whole heap again and again.
    gc.freeze()
    gc.set_threshold(100_000)
    allow_connections()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _listen(settings) as listener:
        uvloop.run(_serve(settings, listener))


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.http_host, settings.http_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise RemitError(
            f"The gateway cannot listen on {host}:{port}: {error}. "
            "Free the port, or set REMIT_HTTP_PORT."
        ) from None


async def _serve(settings: Settings, listener: socket.socket) -> None:
    gateway, others = Gateway(settings), AsyncExitStack()
    app = application(gateway)
    app.router.routes += [
        WebSocketRoute("/ws", websocket.Endpoint(gateway).serve),
        Route("/mcp", mcp.Endpoint(gateway), name="mcp"),
    ]

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            gateway.follower.watches.close()
            await asyncio.gather(super().shutdown(sockets), others.aclose())
            await gateway.stop()

    config = uvicorn.Config(
        app,
        lifespan="off",
        ws=Protocol,
        ws_max_size=max_message_bytes(settings),
        ws_ping_interval=settings.heartbeat,
        ws_ping_timeout=settings.heartbeat,
        ws_per_message_deflate=False,  # Its buffers would double what a connection costs.
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    if settings.grpc_port:
        from remit_gateway import rpc

        await others.enter_async_context(
            rpc.serving(gateway, settings.http_host, settings.grpc_port)
        )
    await gateway.start()
    others.callback(asyncio.create_task(_close_abandoned(gateway)).cancel)
    await Server(config).serve([listener])


async def _close_abandoned(gateway: Gateway) -> None:
    while True:
        await asyncio.sleep(min(60, gateway.settings.resume_within / 2))
        try:
            gateway.require_ready()
            await sessions.close_abandoned(gateway)
        except Exception as error:
            logger.warning("trying again", doing="close_abandoned", cause=refusal(error).detail)
