"""Teams: one shared history, two modes, and each way to stop."""

import pytest

from remit import Agent, Member, Reply, Team, tool
from remit.errors import AppError
from remit.team_talk import assignments, read
from remit.testing import Sandbox, run
from remit_schemas import topics
from remit_schemas.events.executor import MessagePosted
from tests.unit.kit import call, ending, events


def speaker(name, *lines):
    """Says its lines in turn, and then passes."""

    def speak(turn):
        agent.turns.append(turn)
        return lines[len(agent.turns) - 1] if len(agent.turns) <= len(lines) else "PASS"

    agent = Agent(name, speak)
    agent.turns = []
    return agent


def play(team, text="Review it."):
    box = Sandbox(team)
    task = box.run(team, text)
    return task, [(post.sender, post.text) for post in events(box, "executor", MessagePosted)]


def test_every_member_sees_one_history_and_it_stops_when_all_pass():
    a, b = speaker("a", "one"), speaker("b", "two", "three")
    task, chat = play(Team("t", [a, b]))
    assert chat == [("user", "Review it."), ("a", "one"), ("b", "two"), ("b", "three")]
    assert a.turns[1].chat == b.turns[1].chat
    assert [(m.role, m.content) for m in a.turns[1].messages[:-1]] == [
        ("user", "Review it."),
        ("assistant", "one"),
        ("user", "b wrote:\ntwo"),
    ]
    assert (task.output, task.warnings, len(a.turns), len(b.turns)) == ("three", [], 3, 2)


def test_it_stops_when_a_member_is_done():
    task, chat = play(Team("t", [speaker("a", "**DONE:** Ship it."), speaker("b", "Hm.", "More")]))
    assert (task.output, task.explanation) == ("Ship it.", "a said that the work is done.")
    assert len(chat) == 3


def test_it_stops_at_max_rounds_with_a_warning():
    talkers = [Agent(name, lambda turn: "And another thing.") for name in "ab"]
    task, chat = play(Team("t", talkers, max_rounds=3))
    assert (task.status, len(chat), "Raise max_rounds" in task.warnings[0]) == (
        "completed",
        7,
        True,
    )


def test_audience_receive_from_and_max_responses_say_who_is_asked():
    a, b, c = speaker("a", "@b check this"), speaker("b", "one", "two", "never"), speaker("c")
    d = speaker("d")
    members = [a, Member(b, max_responses=2), c, Member(d, receive_from=["b"])]
    play(Team("t", members))
    assert [len(each.turns) for each in (a, b, c, d)] == [3, 2, 3, 2]
    assert "news from b." in c.turns[1].input
    assert "@b check this" in [post.text for post in c.turns[1].chat]


def test_its_drawing_shows_who_hears_whom():
    lines = Team("t", ["a", Member("b", receive_from=["a"])]).drawing().split("\n    ")
    assert lines[1:] == ['m0["user"]', 'm1["a"]', 'm2["b"]', "m0 --> m1", "m1 --> m2", "m2 --> m1"]


def test_glue_is_filled_in_once():
    a = speaker("a")
    play(
        Team("t", [Member(a, glue="As {{participant}}.")], glue="{{sender}}: {{ message }}"),
        "{{team}}",
    )
    assert a.turns[0].input.startswith("user: {{team}}\n\nAs a.")


def test_a_coordinator_hands_out_work_side_by_side_and_in_stages():
    chief = speaker("chief", "Plan:\n- @a dig\n- @b sift\nfinely\nTHEN\n@c sum up", "All good.")
    a, b, c = speaker("a", "dug"), speaker("b", "sifted"), speaker("c", "summed")
    task, chat = play(Team("t", [a, b, c], coordinator=chief))
    assert [sender for sender, _ in chat] == ["user", "chief", "a", "b", "c", "chief"]
    assert "sift\nfinely" in b.turns[0].input
    assert [len(each.turns[0].chat) for each in (a, b, c)] == [2, 2, 4]
    assert task.output == "All good."


def test_a_coordinator_is_told_of_a_wrong_name_and_must_answer_in_time():
    chief = speaker("chief", "@aa dig", "@a dig", "@a again")
    task, chat = play(Team("t", [speaker("a", "dug")], coordinator=chief, max_rounds=3))
    assert ("t", "aa cannot be asked, so nobody was asked. Ask a.") in chat
    assert "No more work" in chief.turns[2].input
    assert ending(task) == ("failed", "limit_exceeded")


def test_an_approval_holds_the_round_and_stopping_the_thread_ends_it():
    @tool(approval="required")
    def act() -> None: ...

    def acts(turn):
        return "DONE: acted" if turn.tool_results else Reply(tool_calls=[call(act)])

    other = speaker("b", "talk", "talk")
    box = Sandbox(Team("t", [Agent("a", acts, tools=[act]), other]))
    task = box.prompt("t", "go", "thread")
    assert (task.status, len(other.turns)) == ("awaiting_approval", 1)
    assert box.approve(task.requests[0]).output == "acted"

    task = box.prompt("t", "again", "thread")
    box.stop_thread("thread")
    assert (box.task(task).status, box.approvals()) == ("cancelled", [])


def test_in_a_thread_the_history_goes_on():
    a = speaker("a", "one", "PASS", "three")
    box = Sandbox(Team("t", [a, speaker("b", "two")]))
    box.prompt("t", "first", "thread")
    assert box.prompt("t", "second", "thread").output == "three"
    shown = [message.content for message in a.turns[2].messages[:-1]]
    assert shown == ["first", "a wrote:\none", "two", "second"]


def test_a_member_that_fails_fails_the_team():
    task = run(Team("t", [Agent("a", lambda turn: None), speaker("b")]), "go")
    assert ending(task) == ("failed", "model_error") and task.error.startswith("a failed")


def test_a_teams_log_grows_linearly():
    import random

    def size(rounds):
        noise = random.Random(0)
        talkers = [Agent(name, lambda turn: noise.randbytes(200).hex()) for name in "ab"]
        box = Sandbox(Team("t", talkers, max_rounds=rounds))
        box.run("t", "go")
        return sum(r.size for t in topics.EVENTS.values() for r in box.stack.log.read(t.name, 0))

    assert size(40) < 4.4 * size(10)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("pass.", ("", [], False)),
        ("", ("", [], False)),
        ("Done", ("", [], True)),
        ("Done with part one.", ("Done with part one.", [], False)),
        ("Pass me the log.", ("Pass me the log.", [], False)),
        ("@a, @b: look @c", ("@a, @b: look @c", ["a", "b"], False)),
        ("DONE: __init__.py", ("__init__.py", [], True)),
        ("All good.\n\n**DONE**", ("All good.", [], True)),
        ("It is NOT DONE", ("It is NOT DONE", [], False)),
        ("@x look", ("@x look", [], False)),
    ],
)
def test_how_replies_are_read(reply, said):
    assert read(reply, "abc") == said


@pytest.mark.parametrize(
    ("reply", "stages"),
    [
        ("Use this:\n```python\n@cache\ndef f(): ...\n```", []),
        ("Install:\n- @types/node", []),
        ("1. **@a:** dig\nTHEN @b sift", [{"a": "dig"}, {"b": "sift"}]),
        ("@a and @b look\nThen:\n@a sum", [{"a": "look", "b": "look"}, {"a": "sum"}]),
        ("@a dig\nthen rest", [{"a": "dig\nthen rest"}]),
    ],
)
def test_how_a_coordinators_reply_is_read(reply, stages):
    assert assignments(reply) == stages


def test_after_a_bare_done_the_last_message_is_the_answer():
    writer = Member(speaker("w", "Teh draft.", "The draft."))
    critic = Member(speaker("c", "Fix the typo.", "DONE"), receive_from=["w"])
    assert play(Team("t", [writer, critic], model="local:unused"))[0].output == "The draft."


def test_a_coordinator_gets_each_stage_and_each_result_as_it_is():
    chief = speaker("chief", "@a one\nTHEN\n@a two\nTHEN\n@a three", "DONE")
    task, chat = play(Team("t", [speaker("a", "Done.", "PASS", "3")], coordinator=chief))
    assert ([text for sender, text in chat if sender == "a"], task.output) == (
        ["Done.", "PASS", "3"],
        "3",
    )


@pytest.mark.parametrize(
    ("words", "make"),
    [
        ("Did you mean 'sender'", lambda: Team("t", ["a"], glue="{{sendr}}")),
        ("who is no member", lambda: Team("t", [Member("a", receive_from=["b"])])),
        ("distinct names", lambda: Team("t", ["a", "a"])),
        ("list of agents", lambda: Team("t", [])),
    ],
)
def test_a_mistake_is_found_at_once(words, make):
    with pytest.raises(AppError, match=words):
        make()
