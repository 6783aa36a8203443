"""Schedules: goals that recur."""


class Schedule:
    name: str
