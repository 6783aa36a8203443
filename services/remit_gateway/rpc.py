"""gRPC: `AgentService`, a thin skin over the operations, with standard health and reflection."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]
from grpc_reflection.v1alpha import reflection  # type: ignore[import-untyped]

from remit.errors import RemitError
from remit_gateway.access import Caller
from remit_gateway.door import Credential
from remit_gateway.gateway import Gateway
from remit_gateway.operations import answers, sessions
from remit_gateway.operations.answers import Follower, Mark
from remit_gateway.operations.sessions import Session
from remit_gateway.problems import invalid, unavailable
from remit_gateway.skins import max_message_bytes, refusal
from remit_schemas.proto import DESCRIPTORS

SERVICE = "remit.v1.AgentService"
Fields = dict[str, Any]
Context = grpc.aio.ServicerContext[Any, Any]

_MAX_CALLS = 1000
_PAYLOADS = {
    answers.Token: "token",
    answers.End: "end",
    answers.Escalation: "escalation",
    answers.Audio: "audio",
    answers.Error: "error",
}
_STATUSES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


class AgentService:
    """A method gives the fields of its answer, or the follower whose messages are its stream."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def SendMessage(self, caller: Caller, request: Any) -> Follower:
        session = await sessions.resume(self._gateway, caller, request.session_id)
        said = sessions.Message(content=request.content, persona_id=request.persona_id)
        return await Follower.of_new_turn(self._gateway, caller, session, said, stays=False)

    async def ResumeHITL(self, caller: Caller, request: Any) -> Follower:
        fields = {field.name: value for field, value in request.ListFields()}
        try:
            response = msgspec.convert(fields, sessions.Response)
        except msgspec.ValidationError:
            raise invalid("There is no such decision.", "Use respond, approve or reject.") from None
        session = await sessions.resume(self._gateway, caller, request.session_id)
        at = await answers.present(self._gateway, caller, session)
        await sessions.respond(self._gateway, caller, session.requests, response)
        return self._follower(caller, session, at)

    async def ResumeSession(self, caller: Caller, request: Any) -> Follower:
        session = await sessions.resume(self._gateway, caller, request.session_id)
        return self._follower(caller, session, Mark.parse(request.cursor, session))

    async def CreateSession(self, caller: Caller, request: Any) -> Fields:
        return await self._info(sessions.create, caller, request.persona_id, request.audio)

    async def GetSession(self, caller: Caller, request: Any) -> Fields:
        return await self._info(sessions.get, caller, request.session_id)

    async def CloseSession(self, caller: Caller, request: Any) -> Fields:
        return await self._info(sessions.close, caller, request.session_id)

    async def ListPersonas(self, caller: Caller, request: Any) -> Fields:
        found = await sessions.personas(self._gateway, caller)
        personas = [
            {
                "persona_id": d.name,
                "description": d.description,
                "kind": d.kind,
                "version": d.version,
            }
            for d in found
        ]
        return {"personas": personas}

    def _follower(self, caller: Caller, session: Session, at: Mark) -> Follower:
        return Follower(self._gateway, caller, session, at, stays=False)

    async def _info(
        self, do: Callable[..., Awaitable[Session]], caller: Caller, *given: Any
    ) -> Fields:
        session = await do(self._gateway, caller, *given)
        return {
            "session_id": session.id,
            "persona_id": session.persona_id,
            "user_id": caller.name,
            "state": session.state,
            "turn": session.turn,
            "task_id": session.task and session.task.task_id,
        }


@asynccontextmanager
async def serving(gateway: Gateway, host: str, port: int) -> AsyncIterator[None]:
    beat = int(gateway.settings.heartbeat * 1000)
    options = {
        "grpc.so_reuseport": 0,  # Or two gateways would share a port without a word.
        "grpc.max_receive_message_length": max_message_bytes(gateway.settings),
        "grpc.keepalive_time_ms": beat,
        "grpc.keepalive_timeout_ms": beat,
    }
    server = grpc.aio.server(options=list(options.items()), maximum_concurrent_rpcs=_MAX_CALLS)
    server.add_generic_rpc_handlers([_handlers(gateway)])
    healthy = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    names = SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME
    reflection.enable_server_reflection(names, server)
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise RemitError(
            f"The gateway cannot listen on {address}. Free the port, or set REMIT_GRPC_PORT."
        ) from None
    reporting = asyncio.create_task(_report_health(gateway, healthy))
    await server.start()
    try:
        yield
    finally:
        reporting.cancel()
        await server.stop(1)


async def _report_health(gateway: Gateway, healthy: Any) -> None:
    told, statuses = None, health_pb2.HealthCheckResponse
    while True:
        if (is_ready := gateway.follower.ready) != told:
            for name in "", SERVICE:
                await healthy.set(name, statuses.SERVING if is_ready else statuses.NOT_SERVING)
            told = is_ready
        await asyncio.sleep(0.25)


def _handlers(gateway: Gateway) -> grpc.GenericRpcHandler:
    pool, service = descriptor_pool.Default(), AgentService(gateway)
    for file in descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
        pool.Add(file)
    methods = pool.FindServiceByName(SERVICE).methods
    handlers = {each.name: _handler(gateway, service, each) for each in methods}
    return grpc.method_handlers_generic_handler(SERVICE, handlers)


def _handler(gateway: Gateway, service: AgentService, method: Any) -> Any:
    takes = message_factory.GetMessageClass(method.input_type)
    gives: Any = message_factory.GetMessageClass(method.output_type)

    async def handle(request: Any, context: Context) -> Any:
        metadata = {name: str(value) for name, value in context.invocation_metadata() or ()}
        try:
            if method.name == "HealthCheck":
                return gives(healthy=gateway.follower.ready)
            caller = await gateway.door.admit(Credential.of(metadata))
            answer = await getattr(service, method.name)(caller, request)
            if not method.server_streaming:
                return gives(**answer)
            return await _relay(answer, context, gives, 2 * gateway.settings.heartbeat)
        except Exception as failure:
            refused = refusal(failure)
        error = answers.Error.of(refused)
        codes = ("remit-code", error.code), ("remit-reason", error.reason)
        status = _STATUSES.get(refused.status, grpc.StatusCode.INTERNAL)
        return await context.abort(status, error.message, codes)

    streams = method.server_streaming
    kind = grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
    return kind(handle, takes.FromString, gives.SerializeToString)


async def _relay(follower: Follower, context: Context, response: Any, patience: float) -> None:
    """A write waits for room in the client's window, so a slow client only falls behind."""
    async with aclosing(follower.messages()) as everything:
        async for said in everything:
            if payload := _PAYLOADS.get(type(said)):
                fields = {payload: msgspec.structs.asdict(said), "cursor": str(follower.at)}
                try:
                    async with asyncio.timeout(patience):
                        await context.write(response(**fields))
                except (TimeoutError, grpc.aio.BaseError):
                    raise unavailable("The client has ceased to read.") from None
