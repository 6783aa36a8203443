"""Workflows: steps over a typed state, and the ways between them."""

from remit.workflow.context import CallFailed, StepContext
from remit.workflow.definition import Workflow
from remit.workflow.state import State, Update
from remit.workflow.steps import Step
from remit_schemas.events.workflows import END

__all__ = ["END", "CallFailed", "State", "Step", "StepContext", "Update", "Workflow"]
