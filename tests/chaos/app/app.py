"""The simulator's app on a real ledger, and agents that do what no simulator can."""

import os
import random
import signal
import time
from pathlib import Path

from remit import Agent, Fleet, ToolContext, tool
from tests.chaos.cluster import FLEET_LIMITS
from tests.chaos.ledger import Ledger
from tests.simulation.app import Outside, follow_the_plan, wire, worker
from tests.simulation.many_agents import flow, lead, team

__all__ = ["deadly", "extreme", "flow", "lead", "team", "worker"]

FOLDER = Path(os.environ.get("LEDGER_FOLDER", ""))
ledger = Ledger(FOLDER / "ledger")


def act(tool, key, arguments):
    """A fault may strike before the line is written, or after."""
    time.sleep(random.random() / 20)
    ledger.act(tool, key, arguments)
    time.sleep(random.random() / 20)


# One at a time would take a transaction a call, which three brokers on one machine cannot afford.
wire.concurrency = 16
Outside.act, Outside.void = act, ledger.void
Outside.think, Outside.chance = lambda task: None, lambda odds: random.random() < odds


@tool(timeout=200)
def hold(ctx: ToolContext) -> str:
    """Runs until the test lets it go."""
    ledger.act("hold", ctx.idempotency_key, {})
    while not (FOLDER / ctx.task_id).exists():
        time.sleep(0.05)
    return "let go"


@tool
def produce(size: int) -> str:
    return os.urandom(size // 2).hex()


@tool(idempotent=True)
def die_repeatably(ctx: ToolContext) -> None:
    ledger.act("die_repeatably", ctx.idempotency_key, {})
    os.kill(os.getpid(), signal.SIGKILL)


@tool
def die(ctx: ToolContext) -> None:
    ledger.act("die", ctx.idempotency_key, {})
    os.kill(os.getpid(), signal.SIGKILL)


def kill_the_executor(turn):
    os.kill(os.getpid(), signal.SIGKILL)


crew = Fleet("crew", worker, max_running=FLEET_LIMITS[0], max_queue=FLEET_LIMITS[1])
extreme = Agent("extreme", follow_the_plan, tools=[hold, produce, die, die_repeatably])
deadly = Agent("deadly", kill_the_executor)
