import os
import signal

import httpx
import psutil
import psycopg
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.stack import Stack, eventually, is_gone, running_infrastructure

APP = """\
from remit import Agent, Reply


def repeat(turn):
    return Reply(text=turn.input)


echo = Agent("echo", model=repeat)
"""
POLICY = """\
code: echo
version: 1.0.0
grants:
  - agent: echo
    capabilities: [task:run]
"""
SERVICES = ["executor", "policy", "approvals", "tools", "memory", "audit"]
PROCESSES = ["kafka", "postgres", "registry", "gateway", "slo", "admin", *SERVICES]


def write_app(folder, code=APP):
    (folder / "policies").mkdir(parents=True)
    (folder / "app.py").write_text(code)
    (folder / "policies" / "echo.yaml").write_text(POLICY)
    return folder


def family(stack):
    return psutil.Process(stack.process.pid).children(recursive=True)


def query(stack, sql):
    with psycopg.connect(stack.settings.require("database_url")) as database:
        cursor = database.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return write_app(tmp_path_factory.mktemp("app"))


@pytest.fixture(scope="module")
def stack(app, tmp_path_factory):
    with Stack(app, tmp_path_factory.mktemp("stack")) as stack:
        yield stack


def test_status_lists_every_process_and_its_metrics(stack):
    status = stack.status()

    assert status["ready"]
    assert sorted(service["name"] for service in status["services"]) == sorted(PROCESSES)
    for service in status["services"]:
        if service["name"] not in ("kafka", "postgres"):
            assert httpx.get(service["metrics_url"], trust_env=False).status_code == 200
    assert status["gateway_url"] in stack.cli("status").stdout


def test_everything_listens_on_loopback_only(stack):
    servers = [psutil.Process(service["pid"]) for service in stack.status()["services"]]
    sockets = [each for server in servers for each in server.net_connections()]

    addresses = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert addresses - {"::ffff:127.0.0.1"} == {"127.0.0.1"}  # gRPC writes it the IPv6 way.


def test_the_database_has_pgvector_and_wants_its_password(stack):
    assert query(stack, "select 1 from pg_available_extensions where name = 'vector'") == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(stack.settings.require("database_url"), password="wrong")


def test_a_second_up_in_the_same_folder_is_refused(stack, app):
    refused = stack.cli("up", app, check=False)

    assert refused.returncode == 1
    assert f"as process {stack.process.pid}" in refused.stderr
    assert stack.status()["ready"]


def test_two_stacks_run_side_by_side(stack, app, tmp_path):
    ambient = {"REMIT_BOOTSTRAP_SERVERS": stack.settings.bootstrap_servers}

    with Stack(app, tmp_path, env=ambient, replicas={"executor": 2}) as other:
        admin = AdminClient({"bootstrap.servers": other.settings.bootstrap_servers})

        assert stack.status()["ready"] and other.status()["ready"]
        assert len(other.pids("executor")) == 2
        assert len(admin.list_topics(timeout=30).topics["remit.goals"].partitions) == 2
        assert other.settings.master_key != stack.settings.master_key


@pytest.mark.parametrize("name", ["executor", "registry", "postgres", "kafka"])
def test_a_dead_process_is_restarted(stack, name):
    [old] = stack.pids(name)

    os.kill(old, signal.SIGKILL)
    stack.wait_until_ready()

    [new] = stack.pids(name)
    assert new != old
    assert f"{name} was ended by signal 9" in stack.output


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_it_leaves_no_process_behind_and_finds_its_data_again(stack, how):
    query(stack, f"create table kept_{how.name} as select 42")
    subject = f"{stack.settings.schema_registry_url}/subjects/kept-{how.name}/versions"
    httpx.post(subject, json={"schema": '"long"'}, trust_env=False).raise_for_status()
    settings, processes = stack.settings, family(stack)

    exit_status = stack.stop(how)

    assert exit_status == (0 if how == signal.SIGTERM else -how)
    eventually(lambda: all(is_gone(process.pid) for process in processes))
    assert not stack.status()["ready"]
    stack.start()
    assert stack.settings == settings
    assert query(stack, f"select * from kept_{how.name}") == [(42,)]
    assert httpx.get(subject, trust_env=False).json() == [1]


def test_a_mistake_in_the_app_stops_the_start_and_names_the_file(tmp_path):
    app = write_app(tmp_path / "app", APP + "undefined_name\n")

    failed = Stack(app, tmp_path).cli("up", app, check=False)

    assert failed.returncode == 1
    assert "app.py" in failed.stderr and "undefined_name" in failed.stderr


def test_three_brokers_take_writes_after_a_leader_is_killed(tmp_path):
    with running_infrastructure(tmp_path, brokers=3) as cluster:
        config, errors = {"bootstrap.servers": cluster.bootstrap_servers}, []
        admin, producer = AdminClient(config), Producer(config)
        admin.create_topics([NewTopic("kept", 1, 3)])["kept"].result()
        partitions = eventually(lambda: admin.list_topics("kept").topics["kept"].partitions)

        cluster.brokers[partitions[0].leader - 1].kill()
        producer.produce("kept", b"value", on_delivery=lambda error, _: errors.append(error))
        producer.flush(120)

        assert errors == [None]
