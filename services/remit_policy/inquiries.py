"""What the admin process answers about policies."""

import json
from pathlib import Path

from remit.admin import Visit
from remit.budgets import Budgets
from remit.client import oversight
from remit.client.views import Page
from remit.clock import now
from remit.policy_versions import versions_of
from remit.publishing import publish
from remit.runtime.service import Publication
from remit_policy import checking, publishing
from remit_policy.backtest import backtest
from remit_policy.desk import Desk
from remit_policy.files import PolicyFile
from remit_policy.statement import statement
from remit_schemas.record import About

_AS = {"proposed": "proposed", "shadow": "shadowed", "active": "activated"}
_MOVES = {"shadow": publishing.shadow, "active": publishing.activate, "retired": publishing.retire}


def propose(asked: oversight.Proposal, visit: Visit) -> oversight.Policies:
    files = _read(desk := Desk(visit.reader), asked.files)
    return _apply(publishing.propose(files, _AS[asked.status], visit.by), desk)


def move(asked: oversight.Move, visit: Visit) -> oversight.Policies:
    return _apply(_MOVES[asked.status](asked.name, visit.by), Desk(visit.reader))


def check(asked: oversight.Check, visit: Visit) -> oversight.Checked:
    files = _read(desk := Desk(visit.reader), asked.files)
    return oversight.Checked(checking.among_active(files, desk), desk.warnings)


def explain(asked: oversight.Supposition, visit: Visit) -> oversight.Explanation:
    files = _read(desk := Desk(visit.reader), asked.files)
    about = About(agent=asked.agent, scope=asked.scope, requested_by=asked.requested_by)
    given = json.dumps(asked.arguments), "" if asked.context is None else json.dumps(asked.context)
    judged, notes = desk.explain(desk.book(f.policy for f in files), about, asked.action, *given)
    return oversight.Explanation(
        judged.verdict,
        judged.capability,
        judged.rule,
        judged.policy_version,
        judged.arguments,
        judged.reason,
        list(judged.requirements),
        [oversight.RuleNote(**note) for note in notes],
    )


def try_out(asked: oversight.Trial, visit: Visit) -> oversight.Backtest:
    files = _read(desk := Desk(visit.reader), asked.files)
    tried = [publishing.published(name, desk.ledger).policy for name in asked.versions]
    book = desk.book([*tried, *(file.policy for file in files)])
    report = backtest(book, visit.reader, asked.examples or None)
    changes = [oversight.Shift(*change, count) for change, count in report.changes.most_common()]
    counts = report.actions, report.erased, report.changed, report.more_approvals
    return oversight.Backtest(*counts, changes, report.examples)


def spending(asked: oversight.Statement, visit: Visit) -> Page[oversight.Spending]:
    budgets = Budgets(Desk(visit.reader).ledger.having("active"))
    return Page(statement(visit.reader, budgets, now()))


def _read(desk: Desk, files: list[oversight.PolicyText]) -> list[PolicyFile]:
    return desk.parse((Path(file.name), file.text.encode()) for file in files)


def _apply(change: Publication, desk: Desk) -> oversight.Policies:
    publish([change], desk.reader)
    return oversight.Policies(versions_of(Desk(desk.reader).ledger), desk.warnings)


ANSWERS = {
    oversight.Proposal: propose,
    oversight.Move: move,
    oversight.Check: check,
    oversight.Supposition: explain,
    oversight.Trial: try_out,
    oversight.Statement: spending,
}
