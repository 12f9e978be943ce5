"""Requests at a fixed arrival rate over plain sockets, which one core can send faster than k6."""

import json
import re
import resource
import selectors
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

MAX_CONNECTIONS = 4_000
_GRACE_SECONDS = 30
_LENGTH = re.compile(rb"content-length: (\d+)\r\n(?:[^\r]+\r\n)*\r\n")


def post(path: str, body: object) -> bytes:
    text = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(text)}\r\n\r\n"
    return head.encode() + text


@dataclass
class Outcome:
    seconds: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By status, from when each request was sent."""
    unsent: int = 0
    """Those that were due while every connection was waiting."""

    @property
    def counts(self) -> Counter[int]:
        return Counter({status: len(times) for status, times in self.seconds.items()})

    def percentile(self, status: int, percent: float) -> float:
        return float(np.percentile(self.seconds.get(status, np.nan), percent))


def send(port: int, requests: Iterator[bytes], rate: float, seconds: float) -> Outcome:
    """Connections are opened as they are needed, as a client's pool does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, MAX_CONNECTIONS + 100), hard))
    outcome, idle, waiting, due, start = Outcome(), [], {}, 0, perf_counter()
    with selectors.DefaultSelector() as selector:
        while (now := perf_counter() - start) < seconds or waiting:
            if now > seconds + _GRACE_SECONDS:
                raise TimeoutError(f"{len(waiting)} requests were never answered.")
            for number in range(due, due := int(min(now, seconds) * rate)):
                if not idle and len(waiting) < MAX_CONNECTIONS:
                    idle.append(socket.create_connection(("127.0.0.1", port)))
                    selector.register(idle[0], selectors.EVENT_READ)
                if not idle:
                    outcome.unsent += due - number
                    break
                waiting[connection := idle.pop()] = perf_counter(), bytearray()
                connection.sendall(next(requests))
            for key, _ in selector.select(1 / rate):
                if not (part := key.fileobj.recv(1 << 16)):
                    raise ConnectionError("The server closed a connection.")
                sent, reply = waiting[key.fileobj]
                reply += part
                if (head := _LENGTH.search(reply)) and len(reply) >= head.end() + int(head[1]):
                    outcome.seconds[int(reply[9:12])].append(perf_counter() - sent)
                    del waiting[key.fileobj]
                    idle.append(key.fileobj)
    for connection in idle:
        connection.close()
    return outcome
