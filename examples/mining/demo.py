"""`make demo`: starts a stack of its own, takes one goal through its approval, and stops."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import remit

APP = Path(os.path.relpath(Path(__file__).parent))
REMIT = [sys.executable, "-P", "-m", "remit.cli.main"]
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def main() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="remit-demo-") as folder:
        # Other settings could point the demo's goal and approval at somebody's real stack.
        for name in [name for name in os.environ if name.startswith("REMIT_")]:
            if name != "REMIT_CACHE_DIR":
                del os.environ[name]
        os.environ["REMIT_DATA_DIR"] = folder
        with stack():
            recover_haulage()


def recover_haulage() -> None:
    say("A shovel and two trucks are down. The shift supervisor is to get back to 1,200 t/h.")
    run("submit", str(APP / "goals" / "shovel-down.jsonl"), "--as", "night-dispatcher", "--wait")
    with remit.connect() as client:
        [goal] = client.tasks()
        [request] = client.wait(goal, timeout=120).requests
        request_id, role = str(request.request_id), request.required_roles[0]
        say("It has delegated. Its fleet agent wants to spend money, and policy asks a person.")
        run("approvals", "show", request_id)
        run("approvals", decision(), request_id, "--as", "demo-approver", "--role", role)
        client.wait(goal, timeout=120)
    say("Each agent worked in a task of its own, under its own grants.")
    run("tasks", "tree", goal.task_id)
    say("Every step is on the log. From the fleet agent's trail: why it was asked, and the hire.")
    run("tasks", "show", str(request.task_id), grep="on behalf|hire_trucks")
    say("This is the supervisor's whole trail, and its result.")
    run("tasks", "show", goal.task_id)


def decision() -> str:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        say("Nobody is at a terminal, so demo-approver approves.")
        return "approve"
    while True:
        print("\nApprove it? [y/n] ", end="", flush=True)
        answer = (sys.stdin.readline() or "no").strip().lower()  # Ctrl-D is no approval.
        if answer in ("y", "yes", "n", "no"):
            return "approve" if answer.startswith("y") else "reject"


@contextmanager
def stack() -> Iterator[None]:
    command = announced("up", str(APP))
    up = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    try:
        for line in up.stdout or ():
            print(line, end="", flush=True)
            if line.startswith("Remit is ready"):
                break
        else:
            sys.exit("The stack did not start.")
        yield
    finally:
        for number in STOP_SIGNALS:  # Its folder must outlast it. A second Ctrl-C still reaches it.
            signal.signal(number, signal.SIG_IGN)
        up.terminate()
        up.communicate()
        print("\nThe stack has stopped.")


def say(words: str) -> None:
    print(f"\n# {words}", end="")


def run(*arguments: str, grep: str = "") -> None:
    command = announced(*arguments, pipe=f" | grep -E {shlex.quote(grep)}" if grep else "")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    lines = [line for line in done.stdout.splitlines() if re.search(grep, line)]
    print(*lines, sep="\n", flush=True)
    if done.returncode:
        sys.exit(done.returncode)


def announced(*arguments: str, pipe: str = "") -> list[str]:
    print(f"\n$ remit {shlex.join(arguments)}{pipe}", flush=True)
    return [*REMIT, *arguments]


if __name__ == "__main__":
    main()
