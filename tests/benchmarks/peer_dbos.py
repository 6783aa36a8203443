"""The standard task on DBOS: sync workflows, each model turn and tool call a step."""

import os

from dbos import DBOS


@DBOS.step()
def model(order_id, results):
    calls = [("look_up", [order_id]), ("book", [order_id, *results]), None]
    return {"text": os.urandom(150).hex(), "call": calls[len(results)]}


@DBOS.step()
def look_up(order_id):
    return 42.5


@DBOS.step()
def book(order_id, amount):
    return "booked"


@DBOS.workflow()
def standard(order_id):
    results = []
    while (reply := model(order_id, results))["call"]:
        name, arguments = reply["call"]
        results.append({"look_up": look_up, "book": book}[name](*arguments))
    return reply["text"]


def prepare(url, number):
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "executor_id": f"worker-{number}",
            "db_engine_kwargs": {"pool_pre_ping": False},
            "log_level": "ERROR",
        }
    )
    DBOS.launch()

    def one(number):
        assert len(standard(f"order-{number:08}")) == 300

    return one
