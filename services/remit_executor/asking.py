"""What a task asks of policy."""

from remit.runtime.service import Send
from remit_executor.task import Task
from remit_schemas import topics
from remit_schemas.messages import Ask

REASON_LENGTH = 2000


def ask_to_start(task: Task) -> Send:
    goal = task.progress.accepted
    ask = Ask("task", task.start_call, "", "", goal.context, goal.input[:REASON_LENGTH])
    return Send(topics.POLICY_ASKS, task.start_call, ask)
