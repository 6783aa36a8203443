"""Child tasks: what they inherit, what bounds them, and how they end with their parent."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from remit import Agent, Reply, ToolCall, ToolContext, message_agent, tool
from remit.erasure import Selection, find, order
from remit.errors import AppError, RemitError
from remit.testing import Sandbox, replay
from remit_schemas import topics
from remit_schemas.events.executor import TaskAccepted, TaskDelegated
from tests.unit.kit import Script, call, ending, events, outcomes, policy, rows


def delegate(name, text="work"):
    return ToolCall(f"delegate_to_{name}", {"input": text})


@tool(approval="required")
def pay(amount: int) -> str:
    return f"paid {amount}"


def children(box, task):
    return [box.task(each.child_task_id) for each in task.tool_invocations if each.child_task_id]


def paying_tree(**options):
    payer = Agent("payer", Script(call(pay, amount=5)), tools=[pay])
    middle = Agent("middle", Script(delegate("payer")), delegates=[payer])
    boss = Script([delegate("middle"), delegate("payer")])
    box = Sandbox(Agent("boss", boss, delegates=[middle, payer]), **options)
    return box, box.run("boss", "go"), boss


def test_a_child_inherits_from_its_parent_and_only_the_root_has_a_result():
    seen = []

    @tool
    def look(ctx: ToolContext) -> str:
        seen.append((ctx.agent, ctx.scope, ctx.requested_by, ctx.context, ctx.root_task_id))
        return "seen"

    def lead(turn):
        if turn.tool_results:
            return f"The clerk said {turn.tool_results[0].output}."
        return Reply(tool_calls=[delegate("clerk", "A-1")], explanation="It knows the orders.")

    script = Script(call(look))
    box = Sandbox(Agent("lead", lead, delegates=[Agent("clerk", script, tools=[look])]))
    goal = {"scope": {"site": "n"}, "context": {"k": 1}, "subject": "s", "requested_by": "shop"}
    task = box.run(None, "go", **goal)

    (child,) = children(box, task)
    assert (task.output, script.turns[0].input) == ("The clerk said done.", "A-1")
    assert seen == [("clerk", {"site": "n"}, "shop", {"k": 1}, task.task_id)]
    assert (child.parent_task_id, child.root_task_id) == (task.task_id, task.task_id)
    assert len({each.subject for each in events(box, "executor", TaskAccepted)}) == 1
    assert events(box, "executor", TaskDelegated)[0].reason == "It knows the orders."
    assert box.stack.events("executor", child.task_id)[0][0].about.chain == ["lead"]
    assert rows(box, topics.RESULTS, "task_id") == [task.task_id]
    assert set(rows(box, topics.TASK_ROWS, "agent", "parent_task_id")) == {
        ("lead", None),
        ("clerk", task.task_id),
    }
    assert rows(box, topics.POLICY_DECISION_ROWS, "agent", "capability") == [
        ("lead", "task:run"),
        ("lead", "delegate:clerk"),
        ("clerk", "task:run"),
        ("clerk", "look"),
    ]


@pytest.mark.parametrize(
    ("grants", "outcome", "words"),
    [
        ("[{agent: '*', capabilities: [task:run]}]", "denied", "delegate:clerk"),
        ("[{agent: lead, capabilities: ['*']}]", "error", "policy_denied"),
    ],
)
def test_a_delegation_needs_the_parents_grant_and_the_childs(tmp_path, grants, outcome, words):
    lead, clerk = Script(delegate("clerk")), Script()
    app = Agent("lead", lead, delegates=[Agent("clerk", clerk)])
    task = Sandbox(app, policies=policy(tmp_path, grants=grants)).run("lead", "go")
    assert (task.status, outcomes(task), clerk.turns) == ("completed", [outcome], [])
    assert words in lead.results[0].error


def test_a_child_gets_the_input_as_a_person_edited_it(tmp_path):
    rules = "- {name: ask, capability: 'delegate:*', outcome: require_approval}"
    clerk = Script()
    app = Agent("lead", Script(delegate("clerk")), delegates=[Agent("clerk", clerk)])
    box = Sandbox(app, policies=policy(tmp_path, rules))
    task = box.edit(box.run("lead", "go").requests[0], {"input": "less"})
    assert (task.status, clerk.turns[0].input) == ("completed", "less")


def test_a_structured_answer_reaches_the_parent_as_values():
    class Total(BaseModel):
        euros: int

    lead = Script(delegate("clerk"))
    clerk = Agent("clerk", lambda turn: '{"euros": 4}', output=Total)
    Sandbox(Agent("lead", lead, delegates=[clerk])).run("lead", "go")
    assert lead.results[0].output == {"euros": 4}


def test_the_root_waits_for_people_while_any_descendant_does():
    box, task, _ = paying_tree()
    assert (task.status, len(task.requests)) == ("awaiting_approval", 2)
    assert box.approve(task.requests[0]).status == "awaiting_approval"
    assert box.approve(task.requests[1]).status == "completed"
    assert not box._shards["executor"].streams.loaded


def test_a_rejection_fails_the_child_and_the_root_says_so():
    box, task, boss = paying_tree()
    box.approve(task.requests[1])
    task = box.reject(task.requests[0], "Too much.", approver="lead")
    assert (task.status, outcomes(task)) == ("completed", ["ok", "error"])
    assert "approval_rejected" in boss.results[1].error
    assert any("payer: " in each and "Too much." in each for each in task.warnings)


def test_cancelling_a_parent_stops_its_descendants_and_withdraws_their_requests():
    box, task, _ = paying_tree()
    task = box.cancel(task)
    assert (task.status, outcomes(task), box.approvals()) == ("cancelled", ["cancelled"] * 2, [])
    assert rows(box, topics.TASK_ROWS, "status") == ["cancelled"] * 4
    assert rows(box, topics.TOOL_CALL_ROWS, "tool") == []


def test_a_deadline_stops_the_whole_tree():
    payer = Agent("payer", Script(call(pay, amount=5)), tools=[pay])
    box = Sandbox(Agent("boss", Script(delegate("payer")), delegates=[payer]))
    task = box.run("boss", "go", deadline=datetime.now(UTC) + timedelta(hours=1))
    box.advance(3601)
    assert (ending(box.task(task)), box.approvals()) == (("failed", "deadline_exceeded"), [])


def test_a_pause_holds_the_descendants_and_a_resume_frees_them():
    box, task, _ = paying_tree()
    box.pause(task)
    assert [child.status for child in children(box, task)] == ["paused"] * 2
    for request in task.requests:
        box.approve(request)
    assert rows(box, topics.TOOL_CALL_ROWS, "tool") == []
    assert box.resume(task).status == "completed"


def test_one_child_can_be_paused_or_cancelled_by_its_own_id():
    box, task, boss = paying_tree()
    middle, payer = children(box, task)
    box.cancel(middle)
    box.pause(payer)
    assert (box.task(task).status, payer.task_id in box.task(task).stranded) == ("paused", True)
    task = box.approve(box.resume(payer).requests[0])
    assert (task.status, outcomes(task)) == ("completed", ["cancelled", "ok"])
    assert boss.results[0].error == "middle was cancelled."


def test_a_goal_cannot_take_the_id_of_a_child():
    box, task, _ = paying_tree()
    child = children(box, box.cancel(task))[0]
    with pytest.raises(RemitError, match="goal_id_conflict"):
        box.run("boss", "go", goal_id=child.task_id)


def test_depth_is_bounded():
    box = Sandbox(Agent("a", Script(delegate("a")), delegates=["a"], max_depth=3))
    assert box.run("a", "go").status == "completed"
    assert len(rows(box, topics.TASK_ROWS, "agent")) == 4


def test_fan_out_is_bounded_over_the_whole_tree():
    box = Sandbox(Agent("a", Script([delegate("a")] * 5), delegates=["a"], max_descendants=12))
    assert box.run("a", "go").status == "completed"
    assert len(rows(box, topics.TASK_ROWS, "agent")) == 13


def spender(ran):
    @tool
    def step() -> None:
        ran.append(1)

    reply = Reply(tool_calls=[call(step)], input_tokens=30, output_tokens=10, cost_usd=0.25)
    return Agent("spender", lambda turn: reply, tools=[step], max_steps=5)


@pytest.mark.parametrize("limit", [{"max_tokens": 100}, {"max_cost_usd": 0.6}])
def test_a_grandchild_spends_from_the_roots_limit(limit):
    ran = []
    middle = Agent("middle", Script(delegate("spender")), delegates=[spender(ran)])
    box = Sandbox(Agent("boss", Script(delegate("middle")), delegates=[middle], **limit))
    task = box.run("boss", "go")
    assert (ending(task), len(ran)) == (("failed", "limit_exceeded"), 2)
    assert (task.input_tokens, task.cost_usd) == (90, 0.75)
    assert set(rows(box, topics.TASK_ROWS, "agent", "cost_usd", "total_cost_usd")) == {
        ("boss", None, 0.75),
        ("middle", None, 0.75),
        ("spender", 0.75, 0.75),
    }


def test_a_child_spends_from_its_parents_budget_in_policy(tmp_path):
    (path,) = policy(tmp_path)
    budgets = "budgets: [{name: day, agent: boss, tokens: 80, period: 1d}]"
    path.write_text(path.read_text() + budgets)
    ran = []
    boss = Agent("boss", Script(delegate("spender")), delegates=[spender(ran)])
    box = Sandbox(boss, policies=[path])
    assert (ending(box.run("boss", "go")), len(ran)) == (("failed", "budget_exceeded"), 2)


def test_a_child_redacts_what_its_parent_does_and_more():
    clerk = Script()
    text = "a@example.com, 4111 1111 1111 1111"
    inner = Agent("clerk", clerk, redact=["email"])
    box = Sandbox(
        Agent("lead", Script(delegate("clerk", text)), delegates=[inner], redact=["card"])
    )
    box.run("lead", "go", context={"note": text})
    shown = clerk.turns[0].input + clerk.turns[0].context["note"]
    assert "example.com" not in shown and "4111" not in shown


def test_erasing_a_child_ends_and_erases_its_whole_tree():
    box, task, _ = paying_tree()
    child = children(box, task)[1]
    order(box.stack.reader, find(box.stack.reader, Selection(task_id=child.task_id)), "officer")
    box.settle()
    assert box.task(task).status == "cancelled"
    assert [each.input for each in events(box, "executor", TaskAccepted)] == [""] * 4


def test_a_childs_keep_content_binds_the_tree():
    clerk = Agent("clerk", Script(), keep_content=60)
    box = Sandbox(Agent("lead", Script(delegate("clerk")), delegates=[clerk]))
    box.run("lead", "go")
    box.advance(61)
    assert [each.input for each in events(box, "executor", TaskAccepted)] == ["", ""]


def test_a_child_takes_no_turn_in_its_roots_thread_and_sees_none():
    clerk = Script()

    def lead(turn):
        return "ok" if turn.tool_results else Reply(tool_calls=[delegate("clerk")])

    box = Sandbox(Agent("lead", lead, delegates=[Agent("clerk", clerk)]))
    assert [box.prompt("lead", text, "t").output for text in ("one", "two")] == ["ok", "ok"]
    assert [message.content for message in clerk.turns[1].messages] == ["work"]


def test_a_message_reaches_the_agent_that_it_names_at_its_next_turn():
    def say(to):
        return call(message_agent, to=to, text=f"For {to}.")

    first, second = Script([say("second"), say("lead"), say("nobody")]), Script()
    lead = Script(delegate("first"), delegate("second"))
    others = [Agent("first", first, tools=[message_agent]), Agent("second", second)]
    Sandbox(Agent("lead", lead, delegates=others)).run("lead", "go")

    assert "It can reach only: lead, second." in first.results[2].error
    assert [(post.sender, post.text) for post in second.turns[0].chat] == [("first", "For second.")]
    assert [m.role for m in lead.turns[-1].messages] == [
        *("user", "assistant", "tool", "user", "assistant", "tool")
    ]
    assert lead.turns[-1].messages[3].content == "first wrote to lead:\nFor lead."


def test_watchers_of_the_root_hear_its_children():
    box = Sandbox(Agent("lead", Script(delegate("clerk")), delegates=[Agent("clerk", Script())]))
    task = box.run("lead", "go", stream=True)
    heard = [(event.task_id == task.task_id, event.type) for event in box.streamed(task)]
    assert (False, "text") in heard and heard[-1] == (True, "finished")


@pytest.mark.parametrize(
    ("criteria", "reply"),
    [
        ({"tph": 1200, "safe": True}, Reply("Fine.", criteria={"tph": True, "other": True})),
        (["tph", "safe"], 'Fine.\n\n**Criteria met:** `{"tph": true}`'),
    ],
)
def test_the_result_says_which_success_criteria_were_met(criteria, reply):
    task = Sandbox(Agent("a", lambda turn: reply)).run("a", "go", success_criteria=criteria)
    assert task.output == "Fine."
    assert [(each.name, each.met) for each in task.criteria] == [("tph", True), ("safe", None)]


def test_a_delegate_that_the_app_lacks_or_has_twice_is_a_load_error():
    with pytest.raises(AppError, match=r"delegates to 'clerc'.*Did you mean 'clerk'"):
        Sandbox([Agent("a", Script(), delegates=["clerc"]), Agent("clerk", Script())])
    with pytest.raises(AppError, match="Two agents are named 'b'"):
        Sandbox([Agent("a", Script(), delegates=[Agent("b", Script())]), Agent("b", Script())])


def test_a_recording_replays_with_its_childs_answer_and_starts_no_child():
    clerk = Script()
    lead = Agent("lead", Script(delegate("clerk")), delegates=[Agent("clerk", clerk)])
    box = Sandbox(lead)
    recording = box.recording(box.run(lead, "go"))
    assert (replay(recording, lead).departure, len(clerk.turns)) == (None, 1)


@pytest.mark.parametrize("named", [0, 1])
def test_erasing_a_tree_reaches_a_fork_of_one_of_its_children(named):
    box = Sandbox(Agent("lead", Script(delegate("clerk")), delegates=[Agent("clerk", Script())]))
    task = box.run("lead", "go")
    family = [task, *children(box, task)]
    box.fork(family[1], 0)
    wanted = Selection(task_id=family[named].task_id)
    order(box.stack.reader, find(box.stack.reader, wanted), "officer")
    box.settle()
    assert [each.input for each in events(box, "executor", TaskAccepted)] == [""] * 3


def test_keep_content_holds_after_a_hand_over_within_a_child():
    hand = Script(ToolCall("hand_over_to_heir", {"reason": "yours"}))
    lead = Agent("lead", Script(delegate("clerk")), delegates=["clerk"])
    others = Agent("clerk", hand, hand_over_to=["heir"]), Agent("heir", Script(), keep_content=60)
    box = Sandbox([lead, *others])
    box.run("lead", "go")
    box.advance(61)
    assert [each.input for each in events(box, "executor", TaskAccepted)] == ["", ""]
