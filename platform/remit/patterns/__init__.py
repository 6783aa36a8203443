"""Ways of reasoning. Each takes an agent, and gives one of the same name to use in its place."""

from remit.patterns.llm_compiler import LlmCompiler
from remit.patterns.orchestrator import Orchestrator
from remit.patterns.pattern import Pattern
from remit.patterns.plan_and_execute import PlanAndExecute
from remit.patterns.react import React
from remit.patterns.reflexion import Reflexion
from remit.patterns.supervisor import Supervisor
from remit.skills import Skill

__all__ = [
    "LlmCompiler",
    "Orchestrator",
    "Pattern",
    "PlanAndExecute",
    "React",
    "Reflexion",
    "Skill",
    "Supervisor",
]
