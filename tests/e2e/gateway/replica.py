"""A second gateway with settings of its own, and a stand-in for the speech server that it uses."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from remit.local.ports import HOST, Ports, answers_ready
from tests.stack import eventually

SPEECH_KEY = "sk-speech-secret"


@contextmanager
def replica(stack, **settings):
    with Ports() as ports:
        port, grpc_port = ports.claim(), ports.claim()
        settings |= {"http_port": port, "grpc_port": grpc_port}
        env = stack.env | {f"REMIT_{name.upper()}": str(value) for name, value in settings.items()}
        with subprocess.Popen([*stack.remit, "serve", "gateway"], env=env) as process:
            try:
                eventually(lambda: answers_ready(port))
                url, address = f"http://{HOST}:{port}", f"{HOST}:{grpc_port}"
                yield SimpleNamespace(url=url, grpc_address=address, process=process)
            finally:
                process.terminate()


@contextmanager
def speech_server():
    """Its clip is the text in angle brackets. It fails for text that has the word `mute`."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            key, kind = self.headers["authorization"], self.headers["content-type"]
            requests.append((self.path, key, kind, body))
            fails = "mute" in body["input"]
            answer = (f"Bad key {key}" if fails else f"<{body['input']}>").encode()
            self.send_response(401 if fails else 200)
            self.send_header("content-type", "audio/mpeg")
            self.send_header("content-length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield SimpleNamespace(url=f"http://{HOST}:{server.server_port}/v1", requests=requests)
        server.shutdown()
