"""A port of loopback that tests running side by side cannot take from one another."""

import socket
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """Yield a port on which nothing listens, and which Linux gives to nobody who asks for any port.

    A server that names the port and sets SO_REUSEADDR, as most do, can still listen on it.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
