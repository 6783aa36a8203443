"""Fleets: many jobs for one agent, team or workflow, a bounded number at a time."""


class Fleet:
    name: str
