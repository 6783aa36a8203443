"""The Python client of the gateway."""

from remit.client.clients import AsyncClient, Client, connect
from remit.client.exchange import GatewayError
from remit.client.fleet_verbs import RunGoesOn
from remit.client.fleet_views import Run
from remit.client.streams import AsyncStream, Stream
from remit.client.verbs import StillRunning
from remit.client.views import Task, Thread

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "GatewayError",
    "Run",
    "RunGoesOn",
    "StillRunning",
    "Stream",
    "Task",
    "Thread",
    "connect",
]
