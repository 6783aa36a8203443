"""Think, act, observe, and again until there is an answer."""

from remit.agent import Agent


def React(agent: Agent, /) -> Agent:
    """Every agent runs this loop, so there is nothing to add."""
    return agent
