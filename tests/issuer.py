"""An OpenID Connect provider on loopback: discovery, keys that rotate, and tokens."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

AUDIENCE = "remit"


class Issuer:
    def __init__(self):
        self.url, self.keys, self.fetches, self.is_down = "", {}, 0, False
        self.rotate()

    def rotate(self, algorithm="ES256"):
        """Publishes a new key in place of the old."""
        is_rsa = algorithm == "RS256"
        key = (
            rsa.generate_private_key(65537, 2048)
            if is_rsa
            else ec.generate_private_key(ec.SECP256R1())
        )
        self.algorithm, self.keys = algorithm, {uuid4().hex: key}

    def token(self, lasts=600, **claims):
        ((key_id, key),) = self.keys.items()
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "person-1", "exp": time.time() + lasts}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(given, jwt.PyJWK(self._as_jwk(key)), self.algorithm, {"kid": key_id})

    def _as_jwk(self, key):
        return jwt.get_algorithm_by_name(self.algorithm).to_jwk(key, as_dict=True)

    def document(self, path):
        if path == "/.well-known/openid-configuration":
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.fetches += 1
        keys = self.keys.items()
        return {"keys": [self._as_jwk(key.public_key()) | {"kid": name} for name, key in keys]}


@contextmanager
def running_issuer():
    issuer = Issuer()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503 if issuer.is_down else 200)
            self.end_headers()
            self.wfile.write(json.dumps(issuer.document(self.path)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        issuer.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
