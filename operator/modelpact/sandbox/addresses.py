"""Loopback addresses that no other pod or Triton on this machine has."""

import errno
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Seeding the global generator must not make two processes walk the same addresses.
_random = random.SystemRandom()


@contextmanager
def loopback() -> Iterator[str]:
    """Hold an address in 127.0.0.0/8. The claim is an abstract socket, which dies with its process."""
    with socket.socket(socket.AF_UNIX) as claim:
        while True:
            address = ".".join(["127", *(str(_random.randint(1, 254)) for _ in range(3))])
            try:
                claim.bind(f"\0modelpact/{address}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield address


def free_ports(address: str, count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
