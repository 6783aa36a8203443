"""How the command line prints a request and a trail."""

from remit import END, Agent, State, Team, ToolCall, Workflow, ask_person, testing
from remit.cli.show import show_request
from remit.cli.trail import trail_lines
from remit.client.views import TrailEvent
from tests.unit.kit import Script, call


def test_a_childs_question_is_shown_once_and_names_its_root(capsys):
    clerk = Agent("clerk", Script(call(ask_person, question="Which order?")), tools=[ask_person])
    lead = Script(ToolCall("delegate_to_clerk", {"input": "go"}))
    task = testing.run(Agent("lead", lead, delegates=[clerk]), "go")

    show_request(task.requests[0])

    shown = capsys.readouterr().out
    assert shown.count("Which order?") == 1
    assert f"Root task    {task.task_id}\n" in shown


def told(agent, input):
    box = testing.Sandbox(agent)
    entries = box.stack.entries("executor", box.run(agent, input).task_id)
    events = [event for each in entries for event in TrailEvent.all_of("executor", *each)]
    return [line.split(maxsplit=2)[2].partition(" task ")[0] for line in trail_lines(events)]


def test_a_teams_trail_is_its_chat():
    asker, teller = Agent("a", lambda turn: "@b Why?"), Agent("b", lambda turn: "DONE: Because.")

    assert told(Team("team", [asker, teller]), "go") == [
        *("accepts the goal: go", "user says: go", "a begins", "b begins"),
        *("a tells b: @b Why?", "b says: Because.", "task completed"),
    ]


def test_a_workflows_trail_has_its_childs_answer_and_the_route_taken():
    class Notes(State):
        text: str

    flow = Workflow("flow", Notes)
    first = flow.run(Agent("clerk", lambda turn: "20"), output="text")
    flow.start(first)
    first.to(END, when=lambda state: not state.text)
    first.to(flow.run(Agent("broken", lambda turn: None)))

    lines = told(flow, "go")

    assert lines[3:5] == ['clerk answers: "20"', "step clerk ends, and leads to broken"]
    assert "broken failed: model_error" in lines
