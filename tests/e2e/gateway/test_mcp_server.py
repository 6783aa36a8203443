"""`/mcp`, through the MCP SDK's client, in the protocol of today and in the older one."""

import asyncio

import pytest

from tests.e2e.gateway.talkers import assistant
from tests.stack import eventually

MODES = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def use(stack, client, request):
    key = client.create_key(request.node.name, ["submitter"]).key

    def run(work, **options):
        async def main():
            async with assistant(stack.settings.gateway_url, key, **options) as connected:
                return await work(connected)

        return asyncio.run(main())

    return run


@MODES
def test_agents_are_tools(use, mode):
    progress = []

    async def note(count, total, message):
        progress.append(message)

    async def work(mcp):
        tools = {tool.name: tool for tool in (await mcp.list_tools()).tools}
        for word in "ab":
            last = await mcp.call_tool("scribe", {"input": word, "thread_id": f"assisted-{mode}"})
        await mcp.call_tool("reciter", {"input": f"one !{mode} two"}, progress_callback=note)
        bad = [await mcp.call_tool(name, {"inptu": "a"}) for name in ("scribe", "nobody")]
        return tools, last, bad

    tools, last, bad = use(work, mode=mode)

    assert tools["scribe"].description == "Repeats what was asked before."
    assert tools["scribe"].input_schema["required"] == ["input"]
    assert (last.content[0].text, last.structured_content["status"]) == ("a+b", "completed")
    assert "".join(progress) == "one two "
    assert [(each.is_error, each.structured_content["code"]) for each in bad] == [
        (True, "invalid_request"),
        (True, "not_found"),
    ]


def test_a_workflow_takes_its_state_as_arguments(use):
    async def work(mcp):
        (tool,) = [each for each in (await mcp.list_tools()).tools if each.name == "adder"]
        return tool, *[await mcp.call_tool("adder", {"terms": terms}) for terms in ([1, 2], "x")]

    tool, good, bad = use(work)

    assert (tool.input_schema["required"], good.content[0].text) == (["terms"], "3")
    assert (bad.is_error, bad.structured_content["error_code"]) == (True, "invalid_goal")


def test_an_assistant_may_pass_on_an_answer_but_not_approve(use, approver):
    async def answer(mcp, result, text):
        facts = result.structured_content
        named = {"task_id": facts["task_id"], "request_id": facts["requests"][0]["request_id"]}
        return await mcp.call_tool("remit_answer_question", {**named, "answer": text})

    async def work(mcp):
        answered = await answer(mcp, await mcp.call_tool("support", {"input": "ask Who?"}), "Me")
        gated = await mcp.call_tool("support", {"input": "refund A-9"})
        refused, facts = await answer(mcp, gated, "yes"), gated.structured_content
        await asyncio.to_thread(approver.approve, facts["requests"][0]["request_id"])
        done = await mcp.call_tool("remit_get_task", {"task_id": facts["task_id"]})
        denied = await mcp.call_tool("support", {"input": "refund A-9 9999"})
        return answered, gated, refused, done, denied

    answered, gated, refused, done, denied = use(work)

    assert answered.content[0].text == "Me"
    assert (gated.is_error, gated.structured_content["status"]) == (False, "awaiting_approval")
    assert refused.structured_content == {"code": "not_pending"}
    assert done.content[0].text == "paid 40 for A-9"
    assert "huge-refunds" in denied.content[0].text


def test_a_long_output_comes_in_pages_and_a_running_task_can_be_cancelled(use, client, tmp_path):
    async def work(mcp):
        first = (await mcp.call_tool("reciter", {"input": f"3*{'x' * 29_999}"})).structured_content
        more = {"task_id": first["task_id"], "offset": first["next_offset"]}
        second = (await mcp.call_tool("remit_get_task", more)).structured_content
        gated = (await mcp.call_tool("support", {"input": "refund A-9"})).structured_content
        ended = await mcp.call_tool("remit_cancel_task", {"task_id": gated["task_id"]})
        return first, second, ended

    first, second, ended = use(work)

    assert first["output"] + second["output"] == client.task(first["task_id"]).output
    assert "next_offset" not in second
    assert (ended.is_error, ended.structured_content["status"]) == (False, "cancelled")


@MODES
def test_cancelling_a_call_cancels_its_task(use, client, tmp_path, mode):
    async def work(mcp):
        spoke = asyncio.Event()

        async def note(*_):
            spoke.set()

        arguments = {"input": f"one {tmp_path / 'never'}", "thread_id": f"given-up-{mode}"}
        call = asyncio.create_task(mcp.call_tool("reciter", arguments, progress_callback=note))
        await spoke.wait()
        call.cancel()
        await asyncio.to_thread(eventually, lambda: status() != "running")

    def status():
        return client.thread(f"given-up-{mode}").tasks[0].status

    use(work, mode=mode)

    assert status() == "cancelled"
