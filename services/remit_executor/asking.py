"""What a task asks of policy."""

from remit.own_tools import PART
from remit.progress import Call
from remit.runtime.service import Context, Decisions, Send, Tell
from remit_executor import family
from remit_executor.definitions import Deployed
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.messages import Ask, Withdraw

_REASON_LENGTH = 2000
_EVIDENCE_IN_FLIGHT = 32 * topics.MIB


def ask_to_start(task: Task) -> Send:
    goal = task.progress.accepted
    ask = Ask("task", task.start_call, "", "", goal.context, goal.input[:_REASON_LENGTH])
    return Send(topics.POLICY_ASKS, task.start_call, ask)


def ask_to_call(task: Task, call: Call, ctx: Context[Deployed]) -> Decisions:
    names = ctx.world.catalog.callable_by(ctx.world.known[task.definition])
    if call.tool in names:
        context = task.progress.accepted.context
        ask = Ask("action", call.id, call.tool, call.arguments, context, call.reason)
        yield Send(topics.POLICY_ASKS, call.id, ask)
    elif call.tool.startswith(PART):  # It is the same agent, and policy is asked when it starts.
        yield from family.start(task, call, call.arguments, ctx)
    else:
        error = f"There is no tool {call.use.name[:64]!r}. Tools: {', '.join(names) or 'none'}."
        yield events.CallEnded(call.id, "denied", error=error)


def most_in_flight(task: Task) -> int:
    """Each ask carries the evidence."""
    return _EVIDENCE_IN_FLIGHT // (len(task.progress.accepted.context) + 1) + 1


def withdrawal(call: Call) -> Send | Tell:
    if call.child:
        return Tell(call.child, Withdraw())
    return Send(topics.POLICY_ASKS, call.id, Withdraw(call.tool))
