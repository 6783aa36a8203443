"""Looking at tasks, waiting for them, and changing their course."""

from collections.abc import Callable
from typing import Any, TypeVar

from remit.client.views import FINAL, Action, Page, Task, TaskSummary
from remit.clock import now
from remit_gateway.access import Caller, May, Sight
from remit_gateway.gateway import Gateway
from remit_gateway.history import fold
from remit_gateway.model.marks import Traits, scope_of
from remit_gateway.model.queries import Paging, TaskFilter, sees, summary_of
from remit_gateway.model.rows import EXECUTOR, MEMORY, Fetched, unpack
from remit_gateway.model.task_rows import last_status
from remit_gateway.model.watches import Watch
from remit_gateway.operations.goals import REMEMBERED, Receipt, conflict
from remit_gateway.problems import Refused, invalid, not_found, quoted, unavailable
from remit_schemas.public import ApprovalRequest, TaskControl
from remit_schemas.topics import CONTROLS, DEAD_LETTERS, REQUESTS

T = TypeVar("T", bound=TaskSummary)

_MAX_WORDS = 8
_ACCEPTANCE_SECONDS = 10
_RESTING = {*FINAL, "awaiting_approval", "paused"}
_TAKEN_EFFECT: dict[Action, Callable[[Task], bool]] = {
    "cancel": lambda task: False,
    "pause": lambda task: task.status == "paused",
    "resume": lambda task: task.status != "paused",
    "migrate": lambda task: not task.stranded,
}


async def search(
    gateway: Gateway,
    caller: Caller,
    paging: Paging,
    traits: Traits,
    wanted: TaskFilter,
    words: str = "",
) -> Page[TaskSummary]:
    """Each of `words` is a pair of a scope, or else an agent, a task's id or a requester."""
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR, REQUESTS)
    if len(listed := words.split()) > _MAX_WORDS:
        raise invalid(f"The search has over {_MAX_WORDS} words.", "Give fewer.")
    known = await gateway.queries.tasks_by_id(listed) if listed else {}
    asked = [traits, Traits(sight.scope, sight.requester)]
    for word in listed:
        name, equals, value = word.partition("=")
        if word in gateway.agents.by_name:
            asked.append(Traits({}, agent=word))
        elif word in known and sees(sight, known[word]):
            wanted = wanted._replace(task_id=word)
        else:
            asked.append(Traits({name: value}) if equals else Traits({}, word))
    return await gateway.queries.tasks(paging, asked, wanted)


async def tree(gateway: Gateway, caller: Caller, task_id: str, paging: Paging) -> Page[TaskSummary]:
    """The task's root, which opens the first page, and all below that, oldest first."""
    sight = caller.require(May.READ)
    await gateway.follower.catch_up(EXECUTOR, REQUESTS)
    row, sent = await find(gateway, task_id, sight)
    if sent:
        return Page([_unread(TaskSummary, task_id, sent)])
    if row.root:
        row, _ = await find(gateway, row.root.decode(), sight)
    page = await gateway.queries.descendants(paging, row.task_id.decode())
    below = [each for each in page.items if sight.covers(each.requested_by, each.scope)]
    return Page(below if paging.cursor else [summary_of(row), *below], page.cursor)


async def get(
    gateway: Gateway, caller: Caller, task_id: str, wait: float = 0, receipt: str | None = None
) -> Task:
    """Waits up to `wait` seconds for the task to end or to need a person."""
    sight = caller.require(May.READ)
    claim = Receipt.parse(receipt) if receipt else None

    def comes_to_rest(record: Fetched) -> bool:
        found = last_status(gateway.codec.decode(EXECUTOR, record.value))
        return found is not None and found[0] in _RESTING

    with gateway.follower.watches.watch() as watch:

        async def look() -> tuple[Task, bool]:
            task = await _look(gateway, watch, task_id, sight, claim)
            return task, task.at_rest

        watch.add(EXECUTOR, task_id, comes_to_rest)
        watch.add(REQUESTS, task_id)
        await gateway.follower.catch_up(EXECUTOR, REQUESTS, MEMORY)  # The last tells of erasures.
        return await gateway.follower.until(watch, look, wait)


async def control(
    gateway: Gateway, caller: Caller, task_id: str, action: Action, wait: float
) -> Task:
    """Waits up to `wait` seconds for the effect. The control stands even if that is not enough."""
    sight = caller.require(May.ADMINISTER if action == "migrate" else May.CONTROL)
    with gateway.follower.watches.watch() as watch:

        async def look() -> tuple[Task, bool]:
            task = await _look(gateway, watch, task_id, sight)
            return task, task.done or _TAKEN_EFFECT[action](task)

        async def look_for_acceptance() -> tuple[Task, bool]:
            task, _ = await look()
            # A control names only an id, which another's goal may have taken just before.
            return task, task.created_at is not None or not sight.is_confined

        watch.add(EXECUTOR, task_id)
        await gateway.follower.catch_up(EXECUTOR)
        task = await gateway.follower.until(watch, look_for_acceptance, _ACCEPTANCE_SECONDS)
        if sight.is_confined and task.created_at is None:
            raise unavailable(f"The executor has yet to read the goal {quoted(task_id)}.")
        if task.done:
            return task
        await gateway.publish(CONTROLS, [(task_id, TaskControl(task_id, action, caller.name))])
        return await gateway.follower.until(watch, look, wait)


async def find(gateway: Gateway, task_id: str, sight: Sight) -> tuple[Any, Any]:
    """The task's row, or else that of its goal, which the executor has yet to read."""
    row = (await gateway.queries.tasks_by_id([task_id])).get(task_id)
    if row and sees(sight, row):
        return row, None
    sent = (await gateway.queries.sent_by_id([task_id])).get(task_id)
    if not (sent and sees(sight, sent)):
        raise not_found("task", task_id, "tasks list")
    if row:  # The caller's own goal lost its id to one that the caller may not see.
        raise conflict(task_id)
    return None, sent


async def pending(gateway: Gateway, task_id: str) -> list[ApprovalRequest]:
    """For a task that awaits approval, whose requests may be just behind that status."""
    await gateway.follower.catch_up(REQUESTS)
    return await gateway.history.in_order(await gateway.queries.pending(task_id))


async def raise_if_dead(
    gateway: Gateway, watch: Watch, task_id: str, receipt: Receipt, sight: Sight
) -> None:
    watch.add(DEAD_LETTERS, None)
    await gateway.follower.catch_up(DEAD_LETTERS)
    positions = await gateway.queries.letters_about(receipt.position, Traits(sight.scope))
    for letter in await gateway.history.in_order(positions):
        if letter.goal_id in (None, task_id):  # A receipt may be made up.
            remedy = "It started nothing: see `remit dead-letters list`."
            raise Refused(409, letter.reason, letter.detail, remedy)


async def _look(
    gateway: Gateway, watch: Watch, task_id: str, sight: Sight, receipt: Receipt | None = None
) -> Task:
    row, sent = await find(gateway, task_id, sight)
    positions = [p for p in unpack(row.positions) if p.topic == EXECUTOR.name] if row else []
    if found := fold(await gateway.history.entries(positions)):
        progress, about = found
        # Erasure takes the fingerprint. Had it come before the goal, that would have no receipt.
        is_erased = not progress.accepted.fingerprint and row.at > now() - REMEMBERED
        if receipt and is_erased:
            await raise_if_dead(gateway, watch, task_id, receipt, sight)
        if receipt is None or is_erased or receipt.fingerprint == progress.accepted.fingerprint:
            waits = row.shown in ("awaiting_approval", "paused")
            return Task.of(progress, about, await pending(gateway, task_id) if waits else ())
    if sent is None and receipt is None:
        raise not_found("task", task_id, "tasks list")
    await raise_if_dead(gateway, watch, task_id, receipt or Receipt.parse(sent.receipt), sight)
    return _unread(Task, task_id, sent) if sent else Task(task_id=task_id, status="scheduled")


def _unread(view: type[T], task_id: str, sent: Any) -> T:
    return view(
        task_id=task_id,
        status="scheduled",
        agent=sent.agent.decode() or None,
        requested_by=sent.requested_by.decode(),
        scope=scope_of(sent.scope),
    )
