"""An agent that delegates, and a workflow whose input is its state."""

from remit import END, Agent, Reply, State, ToolCall, Turn, Update, Workflow


def pass_on(turn: Turn) -> Reply:
    if turn.tool_results:
        return Reply(text=f"They say: {turn.tool_results[0].output}")
    return Reply(tool_calls=[ToolCall("delegate_to_support", {"input": turn.input})])


class Sum(State):
    terms: list[int]
    total: int = 0


manager = Agent("manager", model=pass_on, delegates=["support"])
adder = Workflow("adder", Sum, output="total")


@adder.step
def add(state: Sum) -> Update:
    return {"total": sum(state.terms)}


adder.start(add)
add.to(END)
