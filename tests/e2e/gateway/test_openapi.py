"""Schemathesis, a client that others wrote, holds the answers to /openapi.json."""

import subprocess
import sys
from pathlib import Path

CONFIG = """
[parameters]
"query.wait" = 5
"path.topic" = "remit.events.audit"
"""
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
]


def test_made_up_requests_get_the_answers_that_are_described(stack, world, tmp_path):
    """With a key of a scope of its own, so that what it erases and revokes is nobody else's."""
    key = world.key("admin", {"made-up": "requests"})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [Path(sys.executable).with_name("schemathesis"), "run", "--seed", "7"]
    command += ["--phases", "fuzzing", "--max-examples", "4", "--checks", ",".join(CHECKS)]
    command += ["--no-shrink", "--suppress-health-check", "all", "--warnings", "off"]
    command += ["-H", f"Authorization: Bearer {key}", f"{stack.settings.gateway_url}/openapi.json"]

    done = subprocess.run(
        command, cwd=tmp_path, env=stack.env | {"NO_PROXY": "*"}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
