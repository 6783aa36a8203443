"""A real browser on the gateway's stack. Every test also shows that the console kept to itself."""

import shutil
import subprocess
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from remit.local.cache import cached

AXE = "axe-core@4.14.1"
PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    # For a module only: while Playwright runs, its event loop forbids any other in this thread.
    program = shutil.which("chromium")
    assert program, "The console's tests need Chromium on PATH: apt-get install chromium."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def axe():
    def build(folder):
        options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]
        subprocess.run(["npm", "install", *options, AXE], check=True)

    return (cached("axe-core", AXE, build) / "node_modules/axe-core/axe.min.js").read_text()


@pytest.fixture(autouse=True)
def leave_no_request(client):
    yield
    for request in client.approvals():
        if request.agent in ("docker", "arrival"):
            client.cancel(request.root_task_id)


@pytest.fixture
def key_of(client):
    """Makes a key with these roles, under a name of its own."""
    return lambda *roles, **more: client.create_key(
        f"{roles[0]}-{uuid.uuid4().hex[:6]}", roles, **more
    )


@pytest.fixture
def visit(browser, stack):
    """Opens a page, signed in with a key if one is given."""
    origin, contexts, faults = stack.settings.gateway_url, [], []

    def note_request(request):
        if not request.url.startswith(f"{origin}/"):
            faults.append(f"A request left the gateway: {request.url}")

    def note_message(message):
        # The browser logs each refusal of the gateway's. A breach of the page's policy is a fault.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def open_page(key, place="", **options):
        context = browser.new_context(base_url=origin, **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", note_request)
        context.on("console", note_message)
        context.on(
            "weberror", lambda error: faults.append(f"{error.error.message} {error.error.stack}")
        )
        if key:
            body, headers = {"key": key.key}, {"origin": origin}
            assert context.request.post("/v1/session", data=body, headers=headers).ok
        page = context.new_page()
        page.goto(f"/#/{place}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def admin(visit, key_of):
    return lambda place, **options: visit(key_of("admin"), place, **options)
