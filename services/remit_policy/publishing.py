"""Changes to the policies on the log. A published version never changes.

A deployment applies only what changed in the app's folder since the last one, so that a restart
does not undo what an operator activated or retired in between.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from remit.app import App
from remit.budgets import TASK_RUN
from remit.clock import now
from remit.errors import RemitError
from remit.inventory import Inventory
from remit.policy_ledger import Ledger, Version, label
from remit.runtime.service import Publication
from remit.settings import Settings
from remit.yaml_file import suggest
from remit_policy.files import PolicyFile, Vocabulary
from remit_schemas import topics
from remit_schemas.record import Record
from remit_schemas.tables import Grant, Policy, PolicyChange

Fields = dict[str, Any]
"""Of a `PolicyChange`. Empty: nothing to change."""


def read_files(paths: Iterable[Path], vocabulary: Vocabulary) -> list[PolicyFile]:
    return distinct(PolicyFile(path, vocabulary) for path in paths)


def distinct(given: Iterable[PolicyFile]) -> list[PolicyFile]:
    files: dict[str, PolicyFile] = {}
    for file in given:
        first = files.setdefault(file.policy.code, file)
        if first is not file:
            other = first.fields["code"].place
            raise file.fields["code"].error(f"{other} has this code too. Give each file its own.")
    return list(files.values())


def publication(app: App, settings: Settings) -> Publication:
    files = read_files(app.policy_files or (), Vocabulary.of_app(app))
    policies = [_own_tools_only(app)] if app.policy_files is None else [f.policy for f in files]
    deployed = {policy.code: policy.version for policy in policies}

    def deploy(ledger: Ledger) -> Fields:
        _require_unchanged(files, ledger)
        active = ledger.having("active")
        # The test kit's own policy has no file, and follows its agents under one version.
        changed = [p for p in policies if ledger.deployed.get(p.code) != p.version or not files]
        activated = [policy for policy in changed if active.get(policy.code) != policy]
        retired = sorted((ledger.deployed.keys() - deployed.keys()) & active.keys())
        if not activated and deployed == ledger.deployed:
            return {}
        return {"activated": activated, "retired": retired, "deployed": deployed}

    return _change(deploy, by="")


def propose(files: list[PolicyFile], as_what: str, by: str) -> Publication:
    """`as_what` is proposed, shadowed or activated."""
    status = {"shadowed": "shadow", "activated": "active"}.get(as_what, as_what)

    def change(ledger: Ledger) -> Fields:
        _require_unchanged(files, ledger)
        known = {name: version.status for name, version in ledger.versions.items()}
        new = [f.policy for f in files if known.get(label(f.policy)) not in (status, "active")]
        return {as_what: new} if new else {}

    return _change(change, by)


def published(name: str, ledger: Ledger) -> Version:
    if name not in ledger.versions:
        choices = suggest(name, ledger.versions) if ledger.versions else "Publish it first."
        raise RemitError(f"No policy was published as {name!r}. {choices}")
    return ledger.versions[name]


def activate(name: str, by: str) -> Publication:
    def change(ledger: Ledger) -> Fields:
        version = published(name, ledger)
        return {} if version.status == "active" else {"activated": [version.policy]}

    return _change(change, by)


def shadow(name: str, by: str) -> Publication:
    def change(ledger: Ledger) -> Fields:
        if (version := published(name, ledger)).status == "active":
            raise RemitError(f"{name} is in force. Activate another version, or retire it, first.")
        return {} if version.status == "shadow" else {"shadowed": [version.policy]}

    return _change(change, by)


def retire(code: str, by: str) -> Publication:
    def change(ledger: Ledger) -> Fields:
        if code not in (active := ledger.having("active")):
            choices = suggest(code, active) if active else "None is active."
            raise RemitError(f"No active policy has the code {code!r}. {choices}")
        return {"retired": [code]}

    return _change(change, by)


def _change(decide: Callable[[Ledger], Fields], by: str) -> Publication:
    def changes(table: list[PolicyChange]) -> list[tuple[str, Record]]:
        fields = decide(Ledger.of(table))
        return [("", PolicyChange(now(), by, **fields))] if fields else []

    return Publication(topics.POLICIES, changes)


def _require_unchanged(files: list[PolicyFile], ledger: Ledger) -> None:
    for file in files:
        old = ledger.versions.get(label(file.policy))
        if old and old.policy != file.policy:
            raise file.fields["version"].error(
                f"{label(old.policy)} was published before with other content, and past verdicts "
                "may name it. Raise the version."
            )


def _own_tools_only(app: App) -> Policy:
    inventory = Inventory(app)
    grants = [
        Grant(
            name,
            [TASK_RUN, *(t.spec.capability for t in agent.tools), *inventory.capabilities(name)],
        )
        for name, agent in app.agents.items()
    ]
    return Policy("testing", "0", grants)
