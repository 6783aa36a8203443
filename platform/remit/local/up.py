"""`remit up`: brings a stack up, keeps it up, and takes it down. It never imports the app."""

import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType

from remit.local.cache import is_cold
from remit.local.folder import Folder
from remit.local.plan import Plan
from remit.local.ports import Ports
from remit.local.roster import Roster, end_leftovers
from remit.local.sign_in import link
from remit.local.supervisor import STOP_SECONDS, TICK_SECONDS, Supervisor

IDLE_TICK_SECONDS = 0.1


def up(app: Path, data_dir: Path, replicas: Mapping[str, int], partitions: int | None) -> None:
    began = time.monotonic()
    folder = Folder(data_dir.resolve())
    _on_stop_signals(signal.default_int_handler)  # Until there is a stack, just unwind.
    with folder.locked(), Ports() as ports:
        end_leftovers(folder)
        plan = Plan(folder, ports, app.resolve(), replicas, partitions)
        _say(f"Starting {app}, with its data in {folder.path}")
        _note_standbys(plan)
        if is_cold():  # Nobody should sit through a download to learn of a typing mistake.
            with Supervisor([plan.check()]) as check:
                check.wait_until_ready()
        with Supervisor(plan.processes(), _say) as supervisor:
            roster = Roster(folder, supervisor)
            _supervise(supervisor, roster, lambda: _announce(plan, time.monotonic() - began))


def _supervise(supervisor: Supervisor, roster: Roster, announce: Callable[[], None]) -> None:
    signals: list[int] = []
    _on_stop_signals(lambda number, _: signals.append(number))
    announced = False
    try:
        while not signals:
            supervisor.tick()
            roster.update()
            if supervisor.ready and not announced:
                announced = True
                announce()
            time.sleep(IDLE_TICK_SECONDS if supervisor.ready else TICK_SECONDS)
        _say(f"Stopping. Running calls have {STOP_SECONDS} s to end; Ctrl-C again kills them.")
    finally:
        roster.update(stopping=True)
        # Only Ctrl-C hurries: a closing terminal, or a wrapper, may send its signal twice.
        supervisor.stop(hurry=lambda: signal.SIGINT in signals[1:])
    _say("Stopped.")


def _on_stop_signals(handler: Callable[[int, FrameType | None], object]) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, stay up.
        signal.signal(signal.SIGHUP, handler)


def _note_standbys(plan: Plan) -> None:
    for name, count in plan.replicas.items():
        if count > plan.partitions:
            _say(
                f"{count - plan.partitions} of {count} {name} replicas will stand by, since this "
                f"stack has {plan.partitions} partition(s), fixed at its first start."
            )


def _announce(plan: Plan, seconds: float) -> None:
    _say(
        f"Remit is ready ({seconds:.1f} s). Ctrl-C stops it.\n"
        f"  Console          {link(plan.settings['gateway_url'], plan.settings['local_key'])}\n"
        f"  Gateway          {plan.settings['gateway_url']}\n"
        f"  gRPC             {plan.settings['grpc_address']}\n"
        f"  Kafka            {plan.settings['bootstrap_servers']}\n"
        f"  Schema registry  {plan.settings['schema_registry_url']}\n"
        f"  Logs             {plan.folder.path / 'logs'}"
    )


def _say(text: str) -> None:
    with suppress(OSError):  # The terminal may be gone, and the stack must still stop cleanly.
        print(text, flush=True)
