"""What a task makes of news of its calls, and of the question whether it may start."""

from remit.own_tools import DELEGATE, message_agent
from remit.progress import Call
from remit.runtime.service import Context, Decisions, Send
from remit_executor import chat, family
from remit_executor.definitions import Deployed
from remit_executor.ending import fail, stop
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.events import executor as events
from remit_schemas.messages import CallApproved, CallSettled, CallWaits, Suspend

Ctx = Context[Deployed]

_ENDS_THE_TASK = {"rejected": "approval_rejected", "expired": "approval_expired"}


def hear(
    task: Task, call: Call, news: CallSettled | CallWaits | CallApproved, ctx: Ctx
) -> Decisions:
    starting = call.id == task.start_call
    if isinstance(news, CallWaits):
        yield events.CallDelayed(call.id, news.request_id, news.stranded)
        if task.paused and news.request_id and not call.child:
            yield Send(topics.POLICY_ASKS, news.request_id, Suspend(True))
    elif isinstance(news, CallApproved):
        yield events.CallReleased(call.id, news.approvers, news.edited)
    elif starting and news.outcome == "ok":
        yield events.TaskAdmitted()
    elif news.is_order:
        yield from _carry_out(task, call, news.output, ctx)
    else:
        yield events.CallEnded(call.id, news.outcome, news.output, news.error)
        if code := _ENDS_THE_TASK.get(news.outcome):
            yield from stop(task, ctx, "failed", code, news.error, warning=news.error)
        elif news.error_code or starting:
            yield from fail(task, ctx, news.error_code or "policy_denied", news.error)


def _carry_out(task: Task, call: Call, arguments: str, ctx: Ctx) -> Decisions:
    """A withdrawal may have crossed policy's order."""
    is_given_up = task.flow and call.id not in task.flow.callers
    if task.progress.stopping or is_given_up or task.definition not in ctx.world.known:
        yield events.CallEnded(call.id, "cancelled", error="The call was withdrawn before it ran.")
    elif call.tool.startswith(DELEGATE):
        yield from family.start(task, call, arguments, ctx)
    elif call.tool == message_agent.name:
        yield from chat.send(task, call, arguments, ctx)
    else:  # A hand-over takes place once the reply's other calls have ended.
        yield events.CallEnded(call.id, "ok", '"Done."')
