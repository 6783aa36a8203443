"""Around a model call: fallbacks, typed output, limits, callbacks, hand-over and streaming."""

import asyncio
from dataclasses import dataclass

import pytest

from remit import Agent, Halt, Message, ModelError, Provider, Reply, ToolCall, tool
from remit.errors import AppError
from remit.settings import Settings
from remit.testing import Sandbox, run
from remit_executor.providers import Providers
from remit_schemas import topics
from tests.unit.kit import Script, call, ending, outcomes, policy, rows


@tool
def look(key: str = "") -> str:
    return f"saw {key}"


@tool(approval="required")
def pay() -> str:
    return "paid"


class Lab(Provider):
    """Each model gives its outcomes in turn, and then the last again. It streams word by word."""

    name = "lab"

    def __init__(self, **models):
        self.models, self.requests = models, []

    def is_priced(self, model):
        return model != "unpriced"

    async def complete(self, request):
        self.requests.append(request)
        left = self.models[request.model]
        outcome = left.pop(0) if len(left) > 1 else left[0]
        reply = Reply(outcome) if isinstance(outcome, str) else outcome
        for word in getattr(reply, "text", "half a").split() if request.on_text else ():
            request.on_text(f"{word} ")
        if isinstance(reply, Exception):
            raise reply
        return reply


def start(lab, model="lab:a", goal=None, **options):
    box = Sandbox([Agent("a", model, **options), lab])
    return box, box.run("a", "go", **goal or {})


def attempts(box):
    return rows(box, topics.MODEL_CALL_ROWS, "model", "outcome")


@pytest.mark.parametrize(
    ("error", "tries"),
    [
        (ModelError("down", "unavailable"), 3),
        (ModelError("key", "authentication"), 1),
        (ModelError("slow down", "rate_limited", retry_after=60), 1),
    ],
)
def test_the_next_model_takes_over_for_the_rest_of_the_task(error, tries):
    lab = Lab(a=[error], b=[Reply(tool_calls=[call(look)]), "done"])

    box, task = start(lab, fallback="lab:b", tools=[look])

    assert task.output == "done"
    assert attempts(box) == [("lab:a", "error")] * tries + [("lab:b", "ok")] * 2


def test_a_refusal_is_not_taken_to_another_model_and_the_last_failure_fails_the_task():
    box, task = start(Lab(a=[ModelError("no", "refused")], b=["yes"]), fallback=["lab:b"])
    assert (ending(task), len(attempts(box))) == (("failed", "model_error"), 1)

    _, task = start(Lab(a=[ModelError("first")], b=[ModelError("second")]), fallback=["lab:b"])
    assert "lab:b" in task.error and "second" in task.error


def test_an_agent_with_no_model_has_the_default_and_its_settings_reach_the_provider():
    lab, agent = Lab(a=["hi"]), Agent("a", model_settings={"temperature": 0})
    with pytest.raises(AppError, match="REMIT_DEFAULT_MODEL"):
        Sandbox([agent, lab], settings=Settings.model_construct())

    box = Sandbox([agent, lab], settings=Settings.model_construct(default_model="lab:a"))

    assert (box.run("a", "go").output, lab.requests[0].settings) == ("hi", {"temperature": 0})


def test_what_a_provider_needs_back_is_kept_with_its_reply():
    lab = Lab(a=[Reply(tool_calls=[call(look)], state="signed"), "done"])

    start(lab, tools=[look])

    assert [(m.state, m.name) for m in lab.requests[1].messages[1:]] == [
        ("signed", ""),
        ("", "look"),
    ]


@dataclass
class Verdict:
    score: int
    note: str = "none"


def test_an_answer_that_does_not_fit_its_type_is_sent_back_with_the_reason():
    lab = Lab(a=["Sure!", '{"score": "high"}', '```json\n{"score": 3}\n```'])

    _, task = start(lab, output=Verdict)

    assert task.output == '{"score":3,"note":"none"}'
    assert '"score"' in lab.requests[0].output_schema
    assert "score: Input should be a valid integer" in lab.requests[2].messages[-1].content


@pytest.mark.parametrize(
    ("options", "code", "replies"),
    [({}, "invalid_output", 3), ({"output_attempts": 9, "max_steps": 2}, "limit_exceeded", 2)],
)
def test_repair_is_bounded(options, code, replies):
    box, task = start(Lab(a=["no JSON"]), output=Verdict, **options)

    assert (ending(task), task.output, len(attempts(box))) == (("failed", code), None, replies)


def test_a_functions_output_is_checked_too():
    assert run(Agent("a", lambda turn: Reply(output=["1"]), output=list[int]), "").output == "[1]"


@pytest.mark.parametrize(
    ("limit", "ran"),
    [({"max_tool_calls": 5}, 4), ({"max_tokens": 250}, 4), ({"max_cost_usd": 0.15}, 2)],
)
def test_a_limit_ends_the_task_before_the_calls_that_would_pass_it(limit, ran):
    lab = Lab(a=[Reply(tool_calls=[call(look)] * 2, input_tokens=100, cost_usd=0.1)])

    _, task = start(lab, tools=[look], **limit)

    assert ending(task) == ("failed", "limit_exceeded") and next(iter(limit)) in task.error
    assert outcomes(task) == ["ok"] * ran + ["cancelled"] * 2


def test_a_limit_on_cost_is_not_left_unenforced_for_want_of_a_price():
    _, task = start(lab := Lab(), "lab:unpriced", max_cost_usd=1)

    assert (task.error_code, lab.requests) == ("limit_exceeded", [])


def test_max_time_stops_work_and_leaves_out_waiting_for_people():
    async def model(turn):
        if turn.input == "slow":
            await asyncio.sleep(60)
        return "done" if turn.tool_results else Reply(tool_calls=[call(pay)])

    box = Sandbox([Agent("a", model, tools=[pay], max_time=3600), Agent("b", model, max_time=0.05)])
    task = box.run("a", "")
    box.advance(86_400)

    assert box.approve(task.requests[0]).status == "completed"
    assert ending(box.run("b", "slow")) == ("failed", "limit_exceeded")


def test_callbacks_run_in_order_and_may_change_what_is_sent_and_what_comes_back():
    order, lab = [], Lab(a=[Reply(tool_calls=[call(look, key="a")], input_tokens=7), "done"])

    async def remind(turn):
        order.append("before_model")
        return [*turn.messages, Message("user", "Be brief.")]

    def rewrite(turn, reply):
        order.append("after_model")
        return Reply(tool_calls=[call(look, key="b")]) if reply.tool_calls else None

    _, task = start(
        lab,
        tools=[look],
        before_run=lambda turn: order.append("before_run"),
        before_model=remind,
        after_model=[rewrite],
        after_run=lambda turn, reply: Reply(reply.text.upper()),
    )

    assert order == ["before_run", *["before_model", "after_model"] * 2]
    assert [len(request.messages) for request in lab.requests] == [2, 4]
    assert (task.output, task.tool_invocations[0].output, task.input_tokens) == (
        "DONE",
        '"saw b"',
        7,
    )


def test_a_callback_may_answer_in_the_models_place():
    box, task = start(lab := Lab(), before_model=lambda turn: Reply("cached"))

    assert (task.output, lab.requests, attempts(box)) == ("cached", [], [("callback", "ok")])


def halt(*_):
    raise Halt("Not that.")


def test_a_model_function_that_halts_is_not_tried_again():
    box = Sandbox(Agent("rules", halt))

    task = box.run("rules", "go")

    assert (task.error_code, task.error, len(attempts(box))) == ("halted", "Not that.", 1)


@pytest.mark.parametrize(
    ("options", "code", "words", "tokens"),
    [
        ({"before_run": halt}, "halted", "Not that.", 0),
        ({"after_model": halt}, "halted", "Not that.", 9),
        ({"after_run": lambda turn, reply: 1 / 0}, "callback_failed", "ZeroDivisionError", 9),
        ({"before_model": lambda turn: True}, "callback_failed", "returned bool", 0),
    ],
)
def test_a_callback_that_halts_or_fails_ends_the_task_at_once(options, code, words, tokens):
    lab = Lab(a=[Reply("secret", input_tokens=9)], b=["other"])

    box, task = start(lab, goal={"stream": True}, fallback="lab:b", **options)

    assert (task.error_code, task.input_tokens, len(attempts(box))) == (code, tokens, 1)
    assert words in task.error and not any(event.text for event in box.streamed(task))


def test_a_halted_prompt_stays_out_of_its_thread():
    def guard(turn):
        if turn.input == "bad":
            halt()

    box = Sandbox(Agent("a", lambda turn: str(len(turn.messages)), before_run=guard))
    box.prompt("a", "bad", thread="t")

    assert box.prompt("a", "good", thread="t").output == "1"


def desks():
    hand_over = ToolCall("hand_over_to_billing", {"reason": "money"})
    billing = Script(hand_over, call(pay))  # It counts the first agent's reply as its own.
    return [
        Agent("front", Script(hand_over), hand_over_to=["billing"]),
        Agent("billing", billing, tools=[pay], system="You bill."),
    ], billing


def test_another_agent_goes_on_with_the_task_under_its_own_grants():
    agents, billing = desks()
    box = Sandbox(agents)

    task = box.approve(box.run("front", "go").requests[0])

    assert (task.agent, task.output, outcomes(task)) == ("billing", "done", ["ok", "ok"])
    assert [m.role for m in billing.turns[0].messages] == ["system", "user", "assistant", "tool"]
    assert rows(box, topics.POLICY_DECISION_ROWS, "agent", "capability")[:3] == [
        *[("front", "task:run"), ("front", "delegate:billing"), ("billing", "task:run")]
    ]


@pytest.mark.parametrize(
    ("capabilities", "end", "agent"),
    [("task:run", ("completed", None), "front"), ("'*'", ("failed", "policy_denied"), "billing")],
)
def test_a_hand_over_needs_both_grants(tmp_path, capabilities, end, agent):
    grants = f"[{{agent: front, capabilities: [{capabilities}]}}]"

    task = Sandbox(desks()[0], policies=policy(tmp_path, grants=grants)).run("front", "go")

    assert (ending(task), task.agent, len(task.tool_invocations)) == (end, agent, 1)


@pytest.mark.parametrize(
    ("heir", "words"), [(Agent("c", str), "no agent"), (Agent("b", str, redact=True), "redact")]
)
def test_a_hand_over_that_cannot_work_is_a_load_error(heir, words):
    with pytest.raises(AppError, match=words):
        Sandbox([Agent("a", str, hand_over_to=["b"]), heir])


def test_a_streamed_task_tells_its_text_and_steps_and_marks_a_retry():
    lab = Lab(a=[Reply("one moment", [call(pay)]), ModelError("cut", "unavailable"), "all paid"])
    box, task = start(lab, goal={"stream": True}, tools=[pay])

    box.approve(task.requests[0])

    told = [(e.type, e.text or e.status or e.tool) for e in box.streamed(task)]
    assert told == [
        *[("started", None), ("text", "one "), ("text", "moment "), ("tool_called", "pay")],
        *[
            ("waiting", "awaiting_approval"),
            ("tool_ended", "ok"),
            ("text", "half "),
            ("text", "a "),
        ],
        *[("retry", None), ("text", "all "), ("text", "paid "), ("finished", "completed")],
    ]
    assert box.streamed(box.run("a", "unwatched")) == []


def test_a_tool_that_is_only_named_like_a_hand_over_is_none():
    namesake = tool(name="hand_over_to_b")(lambda: "noted")

    task = Sandbox([Agent("a", Script(call(namesake)), tools=[namesake]), Agent("b", str)]).run(
        "a", ""
    )

    assert (task.agent, outcomes(task)) == ("a", ["ok"])


def test_what_a_task_has_used_counts_against_the_next_agents_limits():
    front = Agent("a", Script(ToolCall("hand_over_to_b", {"reason": ""})), hand_over_to="b")

    assert (
        Sandbox([front, Agent("b", str, max_steps=1)]).run("a", "").error_code == "limit_exceeded"
    )


def test_escapes_in_a_typed_answer_hide_nothing_from_redaction():
    lab = Lab(a=['```json\n{"score": 1, "note": "jo\\u0040example.com"}\n```'])

    box, task = start(lab, goal={"stream": True}, output=Verdict, redact=True)

    assert task.output == '{"score":1,"note":"[email]"}'
    assert "example" not in repr(box.streamed(task))


def test_the_wait_for_a_providers_rate_does_not_use_up_the_attempts_time(monkeypatch):
    booked = []
    monkeypatch.setattr(Providers, "delay", lambda self, name: booked.append(name) or 3)

    box, task = start(Lab(a=["late"]), timeout=2, attempts=1)

    assert (task.output, booked) == ("late", ["lab"])
    assert rows(box, topics.MODEL_CALL_ROWS, "outcome") == ["ok"]


def test_the_model_cascades_from_the_runtime_to_an_agent_and_to_whom_it_hands_over():
    agents = [
        Agent("plain"),
        Agent("front", "lab:b", hand_over_to=["middle", "shared"]),
        Agent("middle", hand_over_to="back"),
        Agent("back"),
        Agent("other", "lab:c", hand_over_to="shared"),
        Agent("shared"),
    ]

    box = Sandbox([*agents, Lab()], settings=Settings.model_construct(default_model="lab:a"))

    models = [definition.model for definition in box.stack.records(topics.DEFINITIONS)]
    assert models == ["lab:a", "lab:b", "lab:b", "lab:b", "lab:c", "lab:a"]
