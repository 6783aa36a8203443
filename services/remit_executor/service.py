"""Wires the executor."""

from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any

from remit.limits import RESERVED
from remit.publishing import publish
from remit.runtime.service import Deployment, Input, Service, announce
from remit_executor import declarations, effects, fleet, rules, schedule, thread
from remit_executor.definitions import Deployed, define_all, provided
from remit_executor.providers import Providers
from remit_executor.task import Task, evolve
from remit_schemas import topics
from remit_schemas.events.fleets import FLEET_STREAM
from remit_schemas.events.schedules import SCHEDULE_STREAM
from remit_schemas.events.threads import THREAD_STREAM
from remit_schemas.public import Goal, TaskControl

_THREADS_A_FUNCTION = 256


def build(deployment: Deployment) -> Service[Any, Deployed]:
    app, settings = deployment.load_app(), deployment.settings
    current, providers = define_all(app, settings), Providers(app, settings)
    for model in (model for definition in current.values() for model in provided(definition)):
        providers.get(model.partition(":")[0])  # Importing one takes a second, so do it now.
    publish([declarations.publication(app)], deployment.reader)
    tasks = Service(
        name="executor",
        initial=lambda stream: Task(),
        decide=rules.decide,
        evolve=evolve,
        agenda=rules.agenda,
        lacks=Deployed.lacks,
        effect=effects.effect,
        world=lambda: Deployed(
            app,
            current,
            providers,
            min(_THREADS_A_FUNCTION, settings.model_concurrency),
            partial(announce, deployment.reader),
        ),
        tables={
            topics.DEFINITIONS: Deployed.learn,
            topics.POLICIES: Deployed.change_policy,
            topics.CATALOG: Deployed.list_tool,
        },
        inbox=(
            *(topics.DECLARATIONS, topics.FLEET_CONTROLS, topics.SCHEDULE_CONTROLS),
            *(topics.EXECUTOR_INBOX, topics.CONTROLS, topics.EXECUTOR_ADMIN),
        ),
        intake=(topics.EXECUTOR_GOALS, topics.GOALS),
        inputs={
            topics.GOALS: Input(attrgetter("goal_id"), topics.EXECUTOR_GOALS, _lane),
            topics.CONTROLS: Input(_addressee, topics.EXECUTOR_INBOX),
            topics.FLEET_CONTROLS: Input(lambda c: FLEET_STREAM + c.fleet, topics.EXECUTOR_INBOX),
            topics.SCHEDULE_CONTROLS: Input(
                lambda c: SCHEDULE_STREAM + c.schedule, topics.EXECUTOR_INBOX
            ),
        },
        late=topics.EXECUTOR_LATE,
        max_busy=settings.max_active_tasks,
        concurrency=settings.max_active_tasks,
    )
    return (
        tasks.with_streams(
            THREAD_STREAM, thread.Thread, thread.decide, thread.evolve, thread.agenda
        )
        .with_streams(FLEET_STREAM, fleet.Fleet, fleet.decide, fleet.evolve, fleet.agenda)
        .with_streams(
            SCHEDULE_STREAM, schedule.Schedule, schedule.decide, schedule.evolve, schedule.agenda
        )
    )


def _lane(goal: Goal) -> Hashable:
    """A fleet or a scope with a backlog holds up no other. A thread's goals share their scope."""
    return goal.fleet or tuple(sorted(goal.scope.items()))


def _addressee(control: TaskControl) -> str:
    """Only this action reaches a thread, whatever id a control names."""
    if control.action.strip().lower() == "stop_thread":
        return THREAD_STREAM + control.task_id
    is_no_task = control.task_id.startswith((THREAD_STREAM, FLEET_STREAM, SCHEDULE_STREAM))
    return RESERVED if is_no_task else control.task_id
