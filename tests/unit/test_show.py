"""How the command line prints a request."""

from remit import Agent, ToolCall, ask_person, testing
from remit.cli.show import show_request
from tests.unit.kit import Script, call


def test_a_childs_question_is_shown_once_and_names_its_root(capsys):
    clerk = Agent("clerk", Script(call(ask_person, question="Which order?")), tools=[ask_person])
    lead = Script(ToolCall("delegate_to_clerk", {"input": "go"}))
    task = testing.run(Agent("lead", lead, delegates=[clerk]), "go")

    show_request(task.requests[0])

    shown = capsys.readouterr().out
    assert shown.count("Which order?") == 1
    assert f"Root task    {task.task_id}\n" in shown
