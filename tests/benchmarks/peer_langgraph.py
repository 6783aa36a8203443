"""The ten-step workflow on LangGraph: sync, with its PostgreSQL saver at the default durability."""

import operator
import os
import uuid
from itertools import pairwise
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool


class Work(TypedDict):
    order_id: str
    count: int
    notes: Annotated[list[str], operator.add]


def step(state):
    return {"count": state["count"] + 1, "notes": [os.urandom(50).hex()]}


def prepare(url, number):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    saver = PostgresSaver(ConnectionPool(url, min_size=8, kwargs=options, open=True))
    saver.setup()
    builder, names = StateGraph(Work), [f"step-{n}" for n in range(10)]
    for name in names:
        builder.add_node(name, step)
    for edge in pairwise([START, *names, END]):
        builder.add_edge(*edge)
    graph = builder.compile(checkpointer=saver)

    def one(number):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        assert graph.invoke({"order_id": f"order-{number:08}", "count": 0}, config)["count"] == 10

    return one
