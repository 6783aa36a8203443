"""Small clients of the WebSocket, gRPC and MCP protocols, on their usual libraries."""

import json
from contextlib import asynccontextmanager, contextmanager

import grpc
import httpx2
import mcp
from google.protobuf import descriptor_pb2, message_factory
from mcp.client.streamable_http import streamable_http_client
from websockets.sync.client import connect

from remit_schemas.proto import DESCRIPTORS

LAST = "stream_end", "human_escalation", "error"
_FILES = descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file
_MESSAGES = message_factory.GetMessages(_FILES)
_METHODS = {method.name: method for method in _FILES[0].service[0].method}


class Socket:
    def __init__(self, connection):
        self.connection = connection

    def send(self, type, **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def receive(self):
        return json.loads(self.connection.recv(60))

    def ask(self, type, **fields):
        self.send(type, **fields)
        return self.receive()

    def until(self, *types):
        heard = [self.receive()]
        while heard[-1]["type"] not in (types or LAST):
            heard.append(self.receive())
        return heard

    def create(self, persona_id, **fields):
        return self.ask("create_session", persona_id=persona_id, **fields)["session_id"]

    def say(self, session_id, content, *types):
        self.send("message", session_id=session_id, content=content)
        return self.until(*types)


@contextmanager
def socket(url, key=None, **options):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    address = f"{url.replace('http', 'ws', 1)}/ws"
    with connect(address, additional_headers=headers, proxy=None, **options) as connection:
        yield Socket(connection)


def text_of(heard):
    return "".join(each.get("token", "") for each in heard)


@contextmanager
def rpc(address, key, **options):
    """Gives `call(METHOD, **fields)`."""
    options = {"grpc.enable_http_proxy": 0, **options}
    with grpc.insecure_channel(address, list(options.items())) as channel:

        def call(name, **fields):
            method = _METHODS[name]
            takes, gives = _MESSAGES[method.input_type[1:]], _MESSAGES[method.output_type[1:]]
            kind = channel.unary_stream if method.server_streaming else channel.unary_unary
            stub = kind(f"/remit.v1.AgentService/{name}", takes.SerializeToString, gives.FromString)
            return stub(takes(**fields), 60, [("authorization", f"Bearer {key}")])

        yield call


@asynccontextmanager
async def assistant(url, key, **options):
    headers = {"authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
    ):
        yield client
