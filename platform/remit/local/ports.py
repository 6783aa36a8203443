"""Loopback ports: choosing them, and asking whether something answers on one."""

import http.client
import random
import socket
from contextlib import ExitStack, closing

from remit.errors import RemitError

HOST = "127.0.0.1"
# Below the range that systems use for outgoing connections, one of which could otherwise take a
# port while its process restarts.
CHOICES = range(20000, 32000)


class Ports(ExitStack):
    """Hands out TCP ports, and keeps other stacks off them until it is closed.

    The claim is a UDP socket of the same number, which leaves the TCP port free for the child.
    """

    def claim(self, preferred: int | None = None) -> int:
        for port in [*([preferred] if preferred else []), *random.sample(CHOICES, 200)]:
            with ExitStack() as attempt, socket.socket() as probe:
                # Closed connections linger on a port, and not every server can bind it then.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port == preferred)
                try:
                    attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((HOST, port))
                    probe.bind((HOST, port))
                except OSError:
                    continue
                self.push(attempt.pop_all())
                return port
        raise RemitError(
            f"Found no free port on {HOST} between {CHOICES.start} and {CHOICES.stop}. "
            "Check that the loopback interface is up and that this user may listen on it."
        )


def answers_ready(port: int) -> bool:
    # Not urllib, which would send this through HTTP_PROXY.
    with closing(http.client.HTTPConnection(HOST, port, timeout=2)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
