"""What `remit policy check` does. A mistake raises, and unguarded keys are returned."""

from pathlib import Path

from remit.app import App
from remit.client.oversight import Unguarded
from remit.publishing import publications
from remit_policy.desk import Desk
from remit_policy.files import PolicyFile, Vocabulary
from remit_policy.guards import unguarded
from remit_policy.publishing import read_files
from remit_schemas import topics


def of_app(folder: Path) -> list[Unguarded]:
    app = App.load(folder)
    for service in topics.SERVICES:
        if service != "policy":  # Its files are read below, and would give each warning twice.
            publications(app, service)
    files = read_files(app.policy_files or (), Vocabulary.of_app(app))
    return list(unguarded(files, (file.policy for file in files)))


def among_active(files: list[PolicyFile], desk: Desk) -> list[Unguarded]:
    return list(unguarded(files, desk.book(file.policy for file in files).active.values()))
