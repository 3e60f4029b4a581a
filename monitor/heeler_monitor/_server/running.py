"""Listening on a port until a signal comes."""

import logging
import socket

import uvicorn
from fastapi import FastAPI

from heeler import HeelerError

_SECONDS_TO_FINISH = 10
# Longer than an exporter's pause between batches, or it would send into a closing connection.
_SECONDS_KEPT_ALIVE = 75


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        why = getattr(error, "strerror", None) or str(error)
        raise HeelerError(
            f"cannot listen on {host}, port {port}: {why.partition(' (')[0]}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_level=logging.WARNING,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=_SECONDS_KEPT_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    uvicorn.Server(config).run([listener])
