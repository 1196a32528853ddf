"""Reserving loopback addresses that no other pod or Triton on this machine has."""

import errno
import random
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Seeding the global generator must not make two processes walk the same addresses.
_random = random.SystemRandom()


@contextmanager
def reserve_loopback_address() -> Iterator[str]:
    """Reserve an address in 127.0.0.0/8, by an abstract socket that closes with its process."""
    with socket.socket(socket.AF_UNIX) as reservation:
        while True:
            address = ".".join(["127", *(str(_random.randint(1, 254)) for _ in range(3))])
            try:
                reservation.bind(f"\0modelpact/{address}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield address


def free_ports(address: str, count: int) -> list[int]:
    """Return that many distinct ports that are free at an address."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
