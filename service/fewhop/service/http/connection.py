"""One HTTP/1.1 connection, in the place of uvicorn's own protocol class.

A small, whole POST to a direct route takes the short way: it is answered from here, in one write.
Any other request takes the long way, through ASGI, and so does one that is compressed or whose
headers are long or faulty. Both ways pass the same admission and endpoints.
This reaches into uvicorn, so pyproject.toml bounds its version.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Coroutine
from time import perf_counter
from typing import Any, TypeAlias, cast
from urllib.parse import unquote

import httptools
from starlette.responses import Response
from uvicorn import Config
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle
from uvicorn.protocols.utils import get_local_addr, get_remote_addr
from uvicorn.server import ServerState

from fewhop.core.errors import FewhopError
from fewhop.service.http.admission import Admission, Head
from fewhop.service.http.exchange import Exchange, cut_short, too_slow
from fewhop.service.http.headers import head_too_large, header_fault
from fewhop.service.http.replies import failure
from fewhop.service.limits import ARRIVAL_SECONDS, MAX_HEADER_SIZE, SMALL_BYTES
from fewhop.service.telemetry import logs

_uvicorn_log = logging.getLogger("uvicorn.error")
_SLICE = 8 << 10
"""The parser cannot be stopped, so it gets this much at a time. That bounds what waits in line."""


class _ShortExchange(Exchange):
    """A request on the short way."""

    def __init__(self, connection: "Connection", head: Head, content: bytes = b"") -> None:
        Exchange.__init__(self, "POST", head.path, head.headers)
        self.connection, self.loop, self.content = connection, connection.loop, content
        self.keep_alive, self.direct = head.keep_alive, head.route
        self.route, self.parameters = head.route.path, head.parameters

    def start(self) -> None:
        """Pass admission, and hand the request to its route."""
        try:
            self.connection.admission.enter(self)
            if not self.direct.quick(self):
                self.connection.spawn(self._run())
        except Exception as error:
            self.finish(error)

    def finish(self, outcome: Response | Exception) -> None:
        self.connection.reply(self, outcome, self.keep_alive)
        self.connection.admission.leave(self)
        self.connection.answered()

    async def _run(self) -> None:
        logs.request_id.set(self.id)
        try:
            response = await self.in_time(self.direct.run(self))
        except Exception as error:
            self.finish(error)
        else:
            self.finish(response)


_Request: TypeAlias = _ShortExchange | RequestResponseCycle
"""A request on the short way, or uvicorn's object for one on the long way."""


class Connection(FlowControl, asyncio.Protocol):
    """Answers one request at a time, in order, and reads no further while another waits."""

    def __init__(
        self,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.admission: Admission = config.loaded_app.admission
        self._config, self._server, self._state = config, server_state, app_state
        self.loop = _loop or asyncio.get_running_loop()
        self._parser: httptools.HttpRequestParser | None = self._new_parser()
        """It is None once nothing more will be read."""
        self._unread = b""
        """These bytes have arrived, and the parser has not had them yet."""
        self._first_head: bytes | None = None
        """The bytes of the next head that the parser will finish, if they came in one piece."""
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0
        """How much was read since the last piece of a body, or the end of a head."""
        self._is_mid_request = False
        """Whether the parser is in the middle of a request."""
        self._is_retiring = False
        """Whether the next reply is to close the connection."""
        self._half_closed = False
        """Whether the caller has said that it will send no more."""
        self._arriving: _Request | None = None
        """The request whose body is being read."""
        self._waiting: deque[_Request | FewhopError] = deque()
        """These are answered next. An error stands for a request that could not be read."""
        self._current: _Request | None = None
        """The request that is being answered."""

    # What the event loop and uvicorn's server call.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        FlowControl.__init__(self, cast(asyncio.Transport, transport))
        self._server.connections.add(self)  # type: ignore[arg-type]
        self._is_retiring = self._server.lame_duck
        self._expires = perf_counter() + ARRIVAL_SECONDS
        """The connection is closed at this time, unless it is waiting for the service."""
        self._timer = self.loop.call_later(ARRIVAL_SECONDS, self._expire)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._timer.cancel()
        self._stop_reading()
        self._waiting.clear()
        self._abandon()
        FlowControl.resume_writing(self)

    def data_received(self, data: bytes) -> None:
        """Parse what has come. One whole request with a head that is known needs no parser."""
        if not self._parser:
            return
        self._first_head = None
        if not (self._is_mid_request or self._current or self._waiting or self._unread):
            head, blank_line, body = data.partition(b"\r\n\r\n")
            known = self.admission.heads.get(head) if blank_line else None
            may_start = not (self.write_paused or self._is_retiring)
            if known and known.length == len(body) and may_start:
                self._current = request = _ShortExchange(self, known, body)
                self._head_bytes = 0
                request.start()
                return
            if blank_line and head.startswith(b"POST /"):
                self._first_head = head
        self._unread += data
        self._advance()

    def eof_received(self) -> bool:
        """Answer the requests that have arrived, and then close. True keeps the connection open.

        Reading is paused while any bytes are unparsed, so the parser has seen them all by now.
        """
        self._half_closed = True
        if self._is_mid_request:
            self._give_up(cut_short())
        last = self._waiting[-1] if self._waiting else self._current
        if last is None:
            return False
        if not isinstance(last, FewhopError):
            last.keep_alive = False
        self._advance()
        return True

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expires = perf_counter() + self._config.timeout_keep_alive

    def resume_writing(self) -> None:
        super().resume_writing()
        self.loop.call_soon(self._advance)

    def resume_reading(self) -> None:
        """Go on, since a request on the long way wants more of its body."""
        self._advance()

    def retire(self, within: float = 0) -> None:
        """Have the next reply close the connection."""
        self._is_retiring = True
        if self._current:
            self._current.keep_alive = False

    def shutdown(self) -> None:
        """Close the connection as soon as no request is in progress."""
        self.retire()
        if not (self._current or self._arriving):
            self._transport.close()

    # What the parser calls.

    def on_message_begin(self) -> None:
        self._url, self._headers, self._is_mid_request = b"", [], True
        self._expires = perf_counter() + ARRIVAL_SECONDS

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        """Choose the request's way."""
        parser = self._parser
        assert parser
        is_long, sent = self._head_bytes > _SLICE, self._first_head
        self._head_bytes, self._first_head = 0, None
        if parser.should_upgrade():
            return
        headers = dict(self._headers)
        keep_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        head = None if is_long else self._short_head(parser, headers, keep_alive)
        if head:
            self._arriving = _ShortExchange(self, head)
            if sent:
                self.admission.remember(sent, head)
        else:
            self._arriving = self._cycle(parser, headers, keep_alive)
            self._waiting.append(self._arriving)

    def on_body(self, body: bytes) -> None:
        self._head_bytes, request = 0, self._arriving
        if isinstance(request, _ShortExchange):
            request.content += body
        elif request and not request.response_complete:
            request.body += body
            request.message_event.set()

    def on_message_complete(self) -> None:
        request, self._arriving, self._is_mid_request, self._head_bytes = (
            self._arriving,
            None,
            False,
            0,
        )
        if isinstance(request, _ShortExchange):
            self._waiting.append(request)
        elif request:
            request.more_body = False
            request.message_event.set()
            self._expires = perf_counter() + self._config.timeout_keep_alive

    # What a request calls.

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a request as a task, which uvicorn waits for when it shuts down."""
        self._server.tasks.add(task := self.loop.create_task(work))
        task.add_done_callback(self._server.tasks.discard)

    def reply(self, exchange: Exchange, outcome: Response | Exception, keep_alive: bool) -> None:
        """Send a whole response in one write."""
        response = failure(exchange, outcome) if isinstance(outcome, Exception) else outcome
        exchange.status = response.status_code
        if self._transport.is_closing():
            return
        parts: list[bytes | memoryview] = [STATUS_LINE[exchange.status]]
        for name, value in self._server.default_headers + response.raw_headers:
            parts += name, b": ", value, b"\r\n"
        closing = b"" if keep_alive else b"connection: close\r\n"
        parts += b"x-request-id: ", exchange.id, b"\r\n", closing, b"\r\n", response.body
        self._transport.write(b"".join(parts))

    def answered(self) -> None:
        """Turn to the next request, or close the connection if the last one asked for that."""
        request, self._current = self._current, None
        if not (request and request.keep_alive):
            self._transport.close()
        elif request is not self._arriving:
            seconds = ARRIVAL_SECONDS if self._is_mid_request else self._config.timeout_keep_alive
            self._expires = perf_counter() + seconds
        if self._waiting or self._unread:
            self.loop.call_soon(self._advance)  # so each connection gets one request to a turn

    # The connection's own steps.

    def _advance(self) -> None:
        """Parse up to the next whole request, and start it if no other is being answered."""
        if self._transport.is_closing():
            return
        while self._unread and not self._waiting:
            request = self._current
            if isinstance(request, RequestResponseCycle) and len(request.body) > SMALL_BYTES:
                break
            part, self._unread = self._unread[:_SLICE], self._unread[_SLICE:]
            self._feed(part)
        if self._unread:
            self.pause_reading()
        elif self.read_paused:
            super().resume_reading()
        if self._waiting and not (self._current or self.write_paused):
            self._start(self._waiting.popleft())

    def _feed(self, part: bytes) -> None:
        assert self._parser
        self._head_bytes += len(part)
        try:
            self._parser.feed_data(part)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(part[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._give_up(_not_http())
        # This stops a head that has not ended. Admission measures one that has, to the byte.
        if self._head_bytes > MAX_HEADER_SIZE and self._parser:
            self._give_up(head_too_large())

    def _decline_upgrade(self, rest: bytes) -> None:
        """Parse a request again without its offer of another protocol, which hid its body."""
        parser = self._parser
        assert parser
        if (method := parser.get_method()) == b"CONNECT":
            return self._give_up(_not_http())
        lines = [b"%b %b HTTP/%b" % (method, self._url, parser.get_http_version().encode())]
        lines += [b": ".join(header) for header in self._headers if header[0] != b"upgrade"]
        self._unread = b"\r\n".join([*lines, b"", rest + self._unread])
        self._parser = self._new_parser()
        return None

    def _start(self, request: _Request | FewhopError) -> None:
        if isinstance(request, FewhopError):
            exchange = Exchange("", "", {})
            self.reply(exchange, request, keep_alive=False)
            self.admission.leave(exchange)
            if self._half_closed:
                self._transport.close()
            else:  # were it closed while the caller still sends, the reset would destroy that reply
                self._transport.write_eof()
            return
        self._current = request
        request.keep_alive &= not self._is_retiring
        if isinstance(request, _ShortExchange):
            request.start()
        else:
            self.spawn(request.run_asgi(self._config.loaded_app))

    def _give_up(self, error: FewhopError) -> None:
        """Stop reading at a faulty request. Those before it are still answered."""
        if self._arriving in self._waiting:
            self._waiting.pop()
        elif self._arriving is self._current:
            self._abandon()
        if not getattr(self._arriving, "response_started", False):
            self._waiting.append(error)
        else:
            self._transport.close()
        self._stop_reading()

    def _stop_reading(self) -> None:
        self._parser, self._arriving, self._unread, self._is_mid_request = None, None, b"", False

    def _abandon(self) -> None:
        """Tell a request on the long way that its caller has gone."""
        if isinstance(request := self._current, RequestResponseCycle):
            request.disconnected, self._current = True, None
            request.message_event.set()

    def _expire(self) -> None:
        """Close the connection if its time has run out, or else set the timer again.

        Each limit is at least this timer's longest interval, so it is never late for one.
        """
        left = self._expires - perf_counter()
        if self._current and self._current is not self._arriving and not self.write_paused:
            left = ARRIVAL_SECONDS  # the caller is waiting for the service
        if left > 0:
            self._timer = self.loop.call_later(min(left, ARRIVAL_SECONDS), self._expire)
            return
        if self._is_mid_request:
            self._give_up(too_slow())
            self._advance()
        self._timer = self.loop.call_later(0.5, self._transport.abort)  # `close` needs a reader

    def _new_parser(self) -> httptools.HttpRequestParser:
        parser = httptools.HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # which is then ignored
        return parser

    def _short_head(
        self, parser: httptools.HttpRequestParser, headers: dict[bytes, bytes], keep_alive: bool
    ) -> Head | None:
        """Return the head that has just been parsed, if its request can take the short way."""
        if parser.get_method() != b"POST" or b"content-length" not in headers:
            return None
        length = int(headers[b"content-length"])
        if length > SMALL_BYTES or b"expect" in headers or b"content-encoding" in headers:
            return None
        if header_fault(self._headers, headers, parser.get_http_version()):
            return None
        path = self._url.decode("latin-1")
        found = self.admission.shortcut(path)
        if not found:
            return None
        route, parameters = found
        return Head(path, headers, length, keep_alive, route, parameters)

    def _cycle(
        self, parser: httptools.HttpRequestParser, headers: dict[bytes, bytes], keep_alive: bool
    ) -> RequestResponseCycle:
        """Return uvicorn's object that takes the request through ASGI."""
        url, version = httptools.parse_url(self._url), parser.get_http_version()
        expects_100 = headers.get(b"expect", b"").lower() == b"100-continue"
        scope: Any = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": version,
            "server": get_local_addr(self._transport),
            "client": get_remote_addr(self._transport),
            "scheme": "http",
            "method": parser.get_method().decode(),
            "root_path": "",
            "path": unquote(url.path.decode("ascii")),
            "raw_path": url.path,
            "query_string": url.query or b"",
            "headers": self._headers.copy(),  # without the trailers that may follow
            "state": self._state.copy(),
        }
        return RequestResponseCycle(
            scope=scope,
            transport=self._transport,
            flow=self,
            logger=_uvicorn_log,
            access_logger=_uvicorn_log,
            access_log=False,
            default_headers=self._server.default_headers,
            message_event=asyncio.Event(),
            expect_100_continue=expects_100 and version == "1.1",  # HTTP/1.0 has no such reply
            keep_alive=keep_alive,
            on_response=self.answered,
        )


def _not_http() -> FewhopError:
    return FewhopError("The request is not valid HTTP/1.1. Check the client.", "invalid_http")
