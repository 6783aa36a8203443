"""What `make demo` runs."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tests.stack import eventually, is_gone

DEMO = [sys.executable, Path(__file__).parents[2] / "examples" / "mining" / "demo.py"]


def test_with_no_terminal_it_approves_prints_the_tree_and_the_trail_and_ends():
    done = subprocess.run(DEMO, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^supervisor .*\n.*maintenance .*\n.*fleet .*completed", done.stdout, re.M)
    assert "The repairs are settled" in done.stdout
    assert "approved by demo-approver" in done.stdout
    assert re.search(r"^Met +target_tph", done.stdout, re.M)


def test_at_a_terminal_it_asks_and_ctrl_c_leaves_no_process():
    screen, terminal = pty.openpty()
    with subprocess.Popen(DEMO, stdin=terminal, stdout=terminal, start_new_session=True) as demo:
        os.close(terminal)
        try:
            shown = b""
            while b"Approve it?" not in shown:
                shown += os.read(screen, 4096)
            family = psutil.Process(demo.pid).children(recursive=True)
        finally:
            os.killpg(demo.pid, signal.SIGINT)
    os.close(screen)

    assert demo.returncode == 128 + signal.SIGINT
    assert len(family) > 10
    eventually(lambda: all(is_gone(process.pid) for process in family))
