"""The parts of the WebSocket, gRPC and MCP protocols that need no stack."""

import asyncio
import json
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import jsonschema_rs
import msgspec
import pytest

from remit.client.views import Task
from remit.log import Stored
from remit_gateway import speech
from remit_gateway.access import Caller
from remit_gateway.mcp_server import tools
from remit_gateway.operations import streams
from remit_gateway.shown import REMEMBERED, Shown
from remit_schemas import proto
from remit_schemas.public import StreamEvent
from remit_schemas.tables import AgentDefinition, Graph


def test_the_compiled_proto_has_not_drifted(tmp_path):
    proto.compile_to(tmp_path / "fresh", Path(__file__).parents[2] / "schemas" / "proto")

    assert (tmp_path / "fresh").read_bytes() == proto.DESCRIPTORS.read_bytes(), (
        "Run `make schemas`."
    )


def test_a_child_neither_ends_its_roots_stream_nor_adds_to_its_answer():
    events = [
        StreamEvent("child", "text", text="aside"),
        StreamEvent("child", "waiting"),
        StreamEvent("child", "finished"),
        StreamEvent("root", "message", text="note", name="child"),
        StreamEvent("root", "text", text="answer"),
        StreamEvent("root", "finished"),
        StreamEvent("child", "finished"),
    ]
    records = [Stored("remit.stream", 0, n, b"root", event) for n, event in enumerate(events)]
    reader = SimpleNamespace(position=len(records))
    codec, shown = SimpleNamespace(decode=lambda topic, value: value), Shown("root")

    items, _ = streams._items("root", records, streams.Cursor(0), reader, codec)

    assert [streams.Cursor.parse(item.cursor).told for item in items] == [*[""] * 5, "f", "f"]
    assert "".join(shown.add(item.event) for item in items) == "answer"


@pytest.mark.parametrize(
    ("said", "text", "reached"),
    [
        ([], "", 0),
        ([(0, 1, "Do ")], "Do ", 3),
        ([(0, 1, "Do p"), (0, 2, "Do "), (0, 1, "late"), (0, 2, "pay")], "Do pay", 6),
        ([(0, 1, "Wait"), (1, 1, "Do pay")], "Wait\n\nDo pay", 6),
        ([(0, 1, "Do not")], "Do not", None),
        ([(0, 1, "Do pay twice"), (0, 2, "Do pay")], "Do pay twice", None),
    ],
    ids=["nothing", "cut short", "retried", "two steps", "replaced", "shorter retry"],
)
def test_what_was_shown_is_held_against_the_output(said, text, reached):
    shown = Shown("root")

    assert "".join(shown.add(StreamEvent("root", "text", 0, *each)) for each in said) == text
    assert shown.reached("Do pay") == reached


def test_little_is_kept_of_a_long_answer():
    shown, pieces = Shown("root"), (f"{n:09} " * 1000 for n in range(800))
    tracemalloc.start()
    sent = sum(len(shown.add(StreamEvent("root", "text", 0, 0, 1, text))) for text in pieces)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (sent, kept < 10 * REMEMBERED) == (8_000_000, True)
    assert shown.add(StreamEvent("root", "text", 0, 0, 2, "0")) == "\n\n0"


@pytest.mark.parametrize(
    ("text", "lengths"),
    [
        (" \n", []),
        ("One. Two!\nThree", [15]),
        (f"{'a' * 299}. {'b' * 299}.", [300, 300]),
        ("c" * 50_000, [400] * 25),
    ],
)
def test_speech_is_cut_between_sentences_where_it_can_be(text, lengths):
    assert list(map(len, speech.passages(text))) == lengths


class Line(msgspec.Struct):
    item: str


class Order(msgspec.Struct):
    lines: list[Line]


def test_a_workflows_tool_takes_its_state_and_inner_definitions_are_not_offered():
    async def catch_up(*topics):
        pass

    graph = Graph([], state_schema=json.dumps(msgspec.json.schema(Order)))
    definitions = {
        "order": AgentDefinition("", "order", "", kind="workflow", graph=graph),
        "order/check": AgentDefinition("", "order/check", ""),
        "crew": AgentDefinition("", "crew", "", kind="team", graph=Graph([])),
    }
    gateway = SimpleNamespace(
        follower=SimpleNamespace(catch_up=catch_up), agents=SimpleNamespace(by_name=definitions)
    )

    crew, order, *own = asyncio.run(tools.offered(gateway, Caller("assistant", ("submitter",))))

    assert (crew.input_schema["required"], order.input_schema["type"]) == (["input"], "object")
    assert jsonschema_rs.is_valid(order.input_schema, {"lines": [{"item": "pen"}]})
    assert not jsonschema_rs.is_valid(order.input_schema, {"lines": [{}]})
    assert all(tool.name.startswith("remit_") for tool in own)


def test_a_task_that_outlasts_an_mcp_call_is_no_error_and_says_how_to_go_on():
    result = tools.result_of(Task(task_id="mcp-1", status="running"))

    assert not result.is_error
    assert result.structured_content == {"task_id": "mcp-1", "status": "running"}
    assert "remit_get_task with task_id mcp-1" in result.content[0].text
