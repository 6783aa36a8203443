"""The app's fleets, and a schedule whose time never comes during a test."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from remit import Agent, Fleet, Schedule


def need_file(turn):
    """Fails for as long as its input names a file that is missing."""
    return Path(turn.input).read_text() if turn.input.startswith("/") else turn.input


reader = Agent("reader", model=need_file, attempts=1)
readers = Fleet("readers", reader, max_running=50, max_queue=2000)
pair = Fleet("pair", "support", max_running=2, max_queue=10)
_far = (datetime.now(UTC) + timedelta(days=180)).month
yearly = Schedule("yearly", "support", cron=f"0 9 1 {_far} *", timezone="Asia/Tokyo", input="Hello")
