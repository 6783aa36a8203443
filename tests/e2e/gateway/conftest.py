from pathlib import Path

import httpx
import pytest

from remit.client import Client
from tests.e2e.gateway.access import World
from tests.stack import Stack


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    app, folder = Path(__file__).with_name("app"), tmp_path_factory.mktemp("gateway")
    with Stack(app, folder, partitions=3) as running:
        yield running


@pytest.fixture(scope="package")
def world(stack):
    return World(stack)


@pytest.fixture
def client(stack):
    with Client(settings=stack.settings, person="requester-1", patience=45) as connected:
        yield connected


@pytest.fixture
def approver(client):
    with client.acting_as("approver-1") as connected:
        yield connected


@pytest.fixture
def http(stack):
    headers = {"authorization": f"Bearer {stack.settings.require('local_key')}"}
    url = stack.settings.gateway_url
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as connected:
        yield connected
