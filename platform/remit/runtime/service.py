"""What a service gives the runner: rules that do no I/O, and effects that do nothing else.

- `decide(state, message, ctx)` yields events and outgoing messages. The runner folds each event
  into `state` as it is yielded, so a rule sees what it has just decided.
- `evolve(state, event)` never refuses and never runs an app's code, so history always replays.
- `agenda(state, ctx)` derives the timer and the work that a state calls for. A new owner therefore
  knows what was in flight.
- `effect(state, work, ctx)` says how to do that work. Its outcome comes back to `decide`.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Generic, NamedTuple, TypeVar

from remit.app import App
from remit.entries import Reader
from remit.log import Outgoing, Stored, partition_of
from remit.settings import Settings
from remit_schemas.events import Entry
from remit_schemas.record import About, Record
from remit_schemas.topics import Topic

NOBODY = About()


@dataclass(slots=True)
class State:
    """What the runner knows of every stream's state."""

    about: About = NOBODY
    done: bool = False
    """Set by `evolve`. The stream is forgotten, and a later message finds a fresh state."""
    memo: bytes | None = None
    """If `evolve` sets it, fresh states of that stream have it for at least 30 days."""


S = TypeVar("S", bound=State)
T = TypeVar("T", bound=State)
W = TypeVar("W")


@dataclass(slots=True)
class Context(Generic[W]):
    """Everything from outside that a rule may depend on."""

    world: W
    """The service's broadcast tables and what it knows of the deployment."""
    partition: int
    worker: str
    """Unique to this replica's present ownership of this partition."""
    random: Random
    digest: Callable[[bytes], bytes]
    is_here: Callable[[str], bool]
    """Whether that home lies in this partition."""
    peek: Callable[[str], Any]
    """The state of another stream of this partition, to be read only."""
    retention_cap_ms: int
    """The longest that plain content may stay on a topic."""
    stream: str = ""
    key_id: str = ""
    """Of the stream's content key, if it has one."""
    now: int = 0


# What `decide` yields, besides events.


class Send(NamedTuple):
    """A message to a stream of another service. It goes to the partition of the task's home."""

    topic: Topic
    stream: str
    body: Record
    home: str = ""
    """The recipient's, if it has another."""
    shares: bool = False
    """Whether such a recipient learns the task and its key all the same."""


class Publish(NamedTuple):
    """A record for outside programs, or with None a tombstone."""

    topic: Topic
    key: str
    record: Record | None
    can_wait: bool = False
    """A batch of only such records is held back briefly, to share a transaction with the next."""


class Tell(NamedTuple):
    """A message to another stream of the same home. It is decided in this very transaction."""

    stream: str
    body: object
    begets: bool = False
    """The recipient is new, and takes over this stream's key and trace."""


class Forward(NamedTuple):
    """The public input at hand goes on, untouched, to the partition of its task's home."""

    topic: Topic
    home: str


class Announce(NamedTuple):
    """A record that follows the commit, outside any transaction. A crash may lose it."""

    topic: Topic
    key: str
    record: Record


def announce(reader: Reader, announcement: Announce) -> None:
    """Effects may call it too, from any thread."""
    topic, key = announcement.topic, announcement.key.encode()
    value = reader.codec.encode(topic, announcement.record)
    reader.log.emit(Outgoing(topic.name, partition_of(key, reader.log.partitions), key, value))


class Refuse(NamedTuple):
    """The input at hand becomes a dead letter."""

    reason: str
    detail: str
    goal_id: str | None = None


class DeleteKey(NamedTuple):
    """Erases all that the key encrypted."""

    key_id: str


Decisions = Iterable[Record | Send | Publish | Tell | Forward | Announce | Refuse | DeleteKey]


# What `decide` receives, besides records and the outcomes of effects.


class Tick(NamedTuple):
    """The stream's timer is due, or something that it watches has changed."""


class Slot(NamedTuple):
    """A worker is free. The effect starts once whatever `decide` yields now is committed."""

    work: str


class Overdue(NamedTuple):
    """The effect ran past its time limit."""

    work: str


class Leaving(NamedTuple):
    """A worker gave up the partition while its effect ran, and will send the outcome."""

    worker: str
    until: int


class Observed(NamedTuple):
    """A record of another log, with the schema that it was written with."""

    record: Stored
    entry: Entry | None
    schema: str


class Closing(NamedTuple):
    """The transaction is about to commit."""


class Work(NamedTuple):
    id: str
    """Unique within the stream. Work that leaves the agenda is cancelled."""
    lane: str
    limit: int
    """How much work of this lane a replica does at once."""
    eager: bool = False
    """Free to repeat, so that it may start with no `Slot` and before the commit."""


class Agenda(NamedTuple):
    wake_at: int = 0
    work: Sequence[Work] = ()
    busy: bool = False
    """The stream counts against the limit that holds back new work."""
    watching: bool = False
    """It gets a `Tick` when a table changes, and from each new owner."""
    pin: str = ""
    """What it needs of the deployment. It gets a `Tick` from an owner that lacks that."""


IDLE = Agenda()


class Effect(NamedTuple):
    call: Callable[[], Any]
    is_async: bool
    timeout_ms: int
    outcome: Callable[[Any, BaseException | None, int], Record]
    """Makes a message of what `call` returned or raised, and of the milliseconds that it took."""


class Input(NamedTuple):
    """How a public input finds its stream, whatever its key and partition were."""

    address: Callable[[Any], str]
    relay: Topic
    lane: Callable[[Any], Hashable] | None = None
    """For an intake topic. Lanes with a backlog take turns, and each keeps its own order."""


def _no_effect(state: State, work: Work, ctx: Context[Any]) -> Effect:
    raise NotImplementedError(f"This service asked for work {work.id} but has no effects.")


@dataclass(frozen=True)
class Service(Generic[S, W]):
    name: str
    initial: Callable[[str], S]
    """Given the stream's id."""
    decide: Callable[[S, Any, Context[W]], Decisions]
    evolve: Callable[[S, Any], None]
    world: Callable[[], W]
    inbox: Sequence[Topic]
    """Always read."""
    intake: Sequence[Topic] = ()
    """Read only while fewer than `max_busy` of the replica's streams are busy."""
    max_busy: int = 0
    inputs: Mapping[Topic, Input] = field(default_factory=dict)
    tables: Mapping[Topic, Callable[[W, Any], None]] = field(default_factory=dict)
    """How each record of a broadcast table changes the world."""
    lacks: Callable[[W, str], str] = lambda world, pin: ""
    """Why this deployment cannot serve streams with that pin, if it cannot."""
    agenda: Callable[[S, Context[W]], Agenda] = lambda state, ctx: IDLE
    effect: Callable[[S, Work, Context[W]], Effect] = _no_effect
    concurrency: int = 0
    """How many effects a replica runs at once."""
    late: Topic | None = None
    """Takes outcomes whose partition has moved. Without it they are dropped."""
    close: Callable[[], object] = lambda: None
    """Ends what it has started, such as other processes."""
    epilogue: str = ""
    """A stream that gets `Closing` before each commit."""

    def with_streams(
        self,
        prefix: str,
        kind: type[T],
        decide: Callable[[T, Any, Context[W]], Decisions],
        evolve: Callable[[T, Any], None],
        agenda: Callable[[T, Context[W]], Agenda],
        effect: Callable[[T, Work, Context[W]], Effect] = _no_effect,
    ) -> "Service[Any, W]":
        """Adds streams of another kind, whose ids begin with the prefix."""

        def by_kind(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
            return lambda state, *rest: (theirs if type(state) is kind else ours)(state, *rest)

        either: Service[Any, W] = self
        return replace(
            either,
            initial=lambda stream: kind() if stream.startswith(prefix) else self.initial(stream),
            decide=by_kind(decide, self.decide),
            evolve=by_kind(evolve, self.evolve),
            agenda=by_kind(agenda, self.agenda),
            effect=by_kind(effect, self.effect),
        )


class Publication(NamedTuple):
    """What a deployment contributes to a broadcast table."""

    topic: Topic
    changes: Callable[[list[Any]], list[tuple[str, Record]]]
    """Given the table's records, the keyed records to add. It raises on a conflict."""


@dataclass(frozen=True)
class Deployment:
    """What a service is built from."""

    settings: Settings
    load_app: Callable[[], App]
    """Runs the app's code, which only the executor and the tools service may do."""
    reader: Reader
    in_memory: bool = False
    """There is no database, as in `remit.testing`."""
