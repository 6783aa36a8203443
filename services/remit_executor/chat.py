"""Messages between agents. Each task keeps one chat, which it shares with its children."""

from collections.abc import Iterable

import msgspec

from remit.limits import MAX_PAYLOAD_BYTES
from remit.own_tools import DELEGATE
from remit.progress import Call
from remit.redaction import redact
from remit.runtime.service import Context, Decisions, Tell
from remit_executor.definitions import Deployed
from remit_executor.task import Task, size_of
from remit_schemas.events import executor as events
from remit_schemas.record import Post

Ctx = Context[Deployed]


def lacks_room(task: Task, posts: Iterable[Post]) -> str:
    if task.chat_size + sum(map(size_of, posts)) <= MAX_PAYLOAD_BYTES:
        return ""
    return f"The chat would be over the limit of {MAX_PAYLOAD_BYTES:,} bytes."


def posted(post: Post) -> events.MessagePosted:
    return events.MessagePosted(post.sender, post.audience, post.text)


def send(task: Task, call: Call, arguments: str, ctx: Ctx) -> Decisions:
    """To a delegate of its own, or else to its parent or one of the parent's delegates."""
    given, parent = msgspec.json.decode(arguments), task.progress.parent
    post = Post(task.about.agent, given["text"], [given["to"]])
    keepers = dict.fromkeys(_delegates(task, ctx), task)
    if parent:
        above = ctx.peek(parent.parent_task_id)
        keepers = dict.fromkeys([above.about.agent, *_delegates(above, ctx)], above) | keepers
    keepers.pop(post.sender, None)
    keeper = keepers.get(given["to"])
    names = ", ".join(keepers) or "nobody"
    error = lacks_room(keeper, [post]) if keeper else f"It can reach only: {names}."
    if keeper is None or error:
        yield events.CallEnded(call.id, "error", error=f"The message was not sent. {error}")
    else:
        yield Tell(keeper.about.task_id, post)
        yield events.CallEnded(call.id, "ok", '"Sent."')


def read(task: Task, ctx: Ctx) -> Decisions:
    """Its model's turn has just come."""
    parent, (own, parents) = task.progress.parent, task.read
    above = ctx.peek(parent.parent_task_id).chat if parent else []
    news = *task.chat[own:], *above[max(parents, parent.reads_chat if parent else 0) :]
    posts = [
        Post(post.sender, redact(post.text, task.about.redact), post.audience)
        for post in news
        if task.about.agent in post.audience
    ]
    if posts:
        yield events.MessagesRead(len(task.chat), len(above), posts)


def _delegates(task: Task, ctx: Ctx) -> list[str]:
    names = ctx.world.own_tools(task.definition)
    return [name.removeprefix(DELEGATE) for name in names if name.startswith(DELEGATE)]
