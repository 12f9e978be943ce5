"""What HTTP asks of a request's headers, and the compression that they may name."""

import re
import zlib
from collections.abc import Mapping, Sequence

from fewhop.core.errors import FewhopError, quoted
from fewhop.service.limits import MAX_HEADER_SIZE, MAX_INFLATED_BYTES, check

HeaderLines = Sequence[tuple[bytes, bytes]]
"""Names in lower case, and their values, in the order in which they were sent."""

_HOST = re.compile(rb"(\[[\w:.%-]+\]|[\w.~%!$&'()*+,;=-]*)(:\d*)?")
"""An IPv6 address or a name, and then perhaps a port, as in RFC 3986."""
_SINGLE = (
    b"host",
    b"authorization",
    b"content-encoding",
    b"deadline-ms",
    b"idempotency-key",
    b"inference-header-content-length",
    b"origin",
)
"""The headers that fewhop acts on. Were one sent twice, a proxy might act on the other value."""
_COMPRESSIONS = (b"gzip", b"x-gzip", b"deflate")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def header_fault(
    lines: HeaderLines, headers: Mapping[bytes, bytes], http_version: str
) -> FewhopError | None:
    """Return the error that a request gets for its headers, if any. `headers` has them by name."""
    if len(headers) < len(lines):
        names = [name for name, _ in lines]
        for name in _SINGLE:
            if names.count(name) > 1:
                message = f"The request has several {name.decode().title()} headers. Send one."
                return FewhopError(message, "invalid_http")
    host = headers.get(b"host")
    if host is None and http_version == "1.1":
        return FewhopError("An HTTP/1.1 request needs a Host header. Add one.", "invalid_http")
    if host and not _HOST.fullmatch(host):
        message = f"The Host header is {_shown(host)}. Send only a name or address, and a port."
        return FewhopError(message, "invalid_http")
    return None


def check_head_size(target: bytes, lines: HeaderLines) -> None:
    """Raise if a request's path, query and headers together are past the limit."""
    punctuation = len(b": \r\n")
    size = len(target) + sum(len(name) + len(value) + punctuation for name, value in lines)
    if size > MAX_HEADER_SIZE:
        raise head_too_large()


def head_too_large() -> FewhopError:
    """Return the error for headers that are past the limit."""
    message = f"The headers are past the limit of {MAX_HEADER_SIZE:,} bytes. Send fewer."
    return FewhopError(message, "headers_too_large")


def is_compressed(headers: Mapping[bytes, bytes]) -> bool:
    """Say whether the body needs `inflated`. Raises if fewhop cannot undo its coding."""
    transfer = headers.get(b"transfer-encoding", b"")
    if _codings(transfer) not in ([], [b"chunked"]):
        raise FewhopError(
            f"Transfer-Encoding may only be chunked, and is {_shown(transfer)}. "
            "Name a compression in Content-Encoding instead.",
            "unsupported_encoding",
        )
    content = headers.get(b"content-encoding", b"")
    codings = _codings(content)
    if len(codings) > 1 or (codings and codings[0] not in _COMPRESSIONS):
        raise FewhopError(
            f"Content-Encoding is {_shown(content)}, which fewhop cannot read. "
            "Send the body as it is, or compressed once with gzip or deflate.",
            "unsupported_encoding",
        )
    return bool(codings)


def inflated(body: bytes) -> bytes:
    """Unpack a gzip or deflate body, but no further than the limit."""
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        unpacked = stream.decompress(body, MAX_INFLATED_BYTES + 1)
    except zlib.error as error:
        raise _badly_compressed() from error
    check(len(unpacked), MAX_INFLATED_BYTES, "bytes or more in its compressed body")
    if not stream.eof or stream.unused_data:
        raise _badly_compressed()
    return unpacked


def _badly_compressed() -> FewhopError:
    return FewhopError(
        "The body is not one whole compressed stream, as Content-Encoding says. "
        "Compress it in one piece, or leave that header out."
    )


def _codings(value: bytes) -> list[bytes]:
    """Return the names in a list of codings, in lower case, but not those that change nothing."""
    names = (name.strip() for name in value.lower().split(b","))
    return [name for name in names if name not in (b"", b"identity")]


def _shown(value: bytes) -> str:
    return quoted(value.decode("latin-1"))
