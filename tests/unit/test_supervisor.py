import signal
import subprocess
import sys

import psutil
import pytest

from remit.errors import RemitError
from remit.local import supervisor as supervising
from remit.local.folder import Folder
from remit.local.process import LOG_BYTES, Process
from remit.local.roster import Roster, end_leftovers, status
from remit.local.supervisor import Supervisor, backoff
from tests.stack import eventually, is_gone


@pytest.fixture
def step(tmp_path):
    def make(name, script, **options):
        return Process(
            name, ["sh", "-c", script], tmp_path / f"{name}.log", cwd=tmp_path, **options
        )

    return make


@pytest.fixture
def server(step, tmp_path):
    """Notes in the file `order` when it starts and stops."""

    def make(name, before=":", on_term=None, **options):
        on_term = f"echo stop {name} >> order; exit" if on_term is None else on_term
        script = f"{before}; trap '{on_term}' TERM; echo start {name} >> order; touch {name}.$$"
        process = step(
            name,
            f"{script}; while :; do sleep 0.05; done",
            ready=lambda: (tmp_path / f"{name}.{process.pid}").exists(),
            **options,
        )
        return process

    return make


def test_processes_start_in_order_and_stop_in_reverse(server, step, tmp_path):
    broker = server("broker")
    prepare = step("prepare", "echo prepare >> order", after=[broker])
    service = server("service", "echo warm; read _", after=[prepare], warms_up=True)

    with Supervisor([service, prepare, broker]) as supervisor:
        supervisor.wait_until_ready()
        supervisor.stop()

    order = (tmp_path / "order").read_text().splitlines()
    assert order == ["start broker", "prepare", "start service", "stop service", "stop broker"]


def test_a_failed_step_is_reported_in_its_own_words_and_nothing_follows(server, step):
    check = step("check", "echo app.py line 3 is wrong; exit 1")
    service = server("service", after=[check])

    with Supervisor([check, service]) as supervisor, pytest.raises(RemitError, match="line 3"):
        supervisor.wait_until_ready()

    assert service.last_pid is None


def test_a_server_that_dies_while_starting_stops_the_start(server):
    with (
        Supervisor([server("broker", "echo disk full; exit 3")]) as supervisor,
        pytest.raises(RemitError, match=r"(?s)status 3 while starting.*disk full"),
    ):
        supervisor.wait_until_ready()


def test_a_dead_server_is_restarted_and_its_children_are_ended(server, tmp_path):
    tools, said = server("tools", "sleep 600 & echo $! >> children"), []
    with Supervisor([tools], said.append) as supervisor:
        supervisor.wait_until_ready()
        first, child = tools.pid, int((tmp_path / "children").read_text())

        psutil.Process(first).kill()
        eventually(lambda: tools.pid is None)
        supervisor.wait_until_ready()

        assert tools.pid not in (first, None)
        assert "signal 9" in said[0]
        eventually(lambda: is_gone(child))


def test_only_repeated_early_deaths_delay_a_restart():
    assert [backoff(n) for n in (0, 1, 3, 4, 5, 10_000)] == [0, 0, 0, 0.5, 1, 15]


def test_a_server_that_will_not_stop_is_killed(server, monkeypatch):
    monkeypatch.setattr(supervising, "STOP_SECONDS", 0.1)
    stubborn, said = server("stubborn", on_term=""), []
    with Supervisor([stubborn], said.append) as supervisor:
        supervisor.wait_until_ready()
        supervisor.stop()

        assert stubborn.exit_code == -signal.SIGKILL
        assert "did not stop" in said[0]


def test_children_end_when_their_supervisor_is_killed(tmp_path):
    script = f"""
import os, pathlib, time
from remit.local.process import Process
log = pathlib.Path({str(tmp_path / "log")!r})
child = Process("child", ["sh", "-c", "sleep 600 & echo $$ $!; wait"], log)
child.start()
while not child.last_words():
    time.sleep(0.01)
os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", script])

    child, grandchild = map(int, (tmp_path / "log").read_text().split())
    assert eventually(lambda: is_gone(child) and is_gone(grandchild))


def test_leftovers_are_ended_but_not_a_stranger_with_the_same_id(server, tmp_path):
    folder, left, stranger = Folder(tmp_path), server("left"), server("stranger")
    with Supervisor([left, stranger]) as supervisor:
        supervisor.wait_until_ready()
        Roster(folder, supervisor).update()
        assert status(folder)["ready"]
        roster = folder.read("processes.json")
        roster["processes"][1]["began"] = "long ago"
        folder.write("processes.json", roster)

        end_leftovers(folder)

        assert (left.pid, stranger.exit_code) == (None, None)
        assert not status(folder)["ready"]


def test_a_log_is_bounded_and_keeps_its_newest_lines(step, tmp_path):
    noisy = step("noisy", f"head -c {3 * LOG_BYTES} /dev/zero; echo newest")
    noisy.start()
    eventually(lambda: noisy.pid is None)
    noisy.kill()

    noisy.rotate_log()

    older = (tmp_path / "noisy.log.1").read_bytes()
    assert (noisy.log.stat().st_size, len(older), older[-7:]) == (0, LOG_BYTES, b"newest\n")


def test_a_slow_start_is_given_up_only_if_the_process_is_idle(step, monkeypatch):
    monkeypatch.setattr(supervising, "START_SECONDS", 0.05)
    process, said = step("slow", "sleep 60", ready=lambda: False), []
    monkeypatch.setattr(process, "cpu_seconds", iter([1, 2, 2]).__next__)

    with (
        Supervisor([process], said.append) as supervisor,
        pytest.raises(RemitError, match="not ready"),
    ):
        supervisor.wait_until_ready()

    assert len(said) == 2 and "slow is still at work" in said[0]
