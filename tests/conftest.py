import pytest

from tests.stack import running_infrastructure

GATEWAY = "tests/e2e/gateway/"
LONGEST = (GATEWAY, "tests/e2e/test_recovery.py", "tests/e2e/")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the marks.
def pytest_collection_modifyitems(items):
    """Tests that share a stack stay on one worker, in order. The longest groups begin first.

    A group is a file, or all the gateway's tests, unless an `xdist_group` mark says otherwise.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            file = item.nodeid.partition("::")[0]
            item.add_marker(pytest.mark.xdist_group(GATEWAY if file.startswith(GATEWAY) else file))
    items.sort(key=lambda item: [not item.nodeid.startswith(each) for each in LONGEST])


@pytest.fixture(scope="session")
def infrastructure(tmp_path_factory):
    """A real broker and PostgreSQL that all tests share: use topic and table names of your own."""
    with running_infrastructure(tmp_path_factory.mktemp("infrastructure")) as running:
        yield running
