"""Who may read, and who may write. No key ever appears in a message."""

import base64
import ipaddress
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from hmac import compare_digest
from urllib.parse import urlsplit

from fewhop.core.errors import FewhopError, option, quoted

Headers = Mapping[bytes, bytes]
_KEY = re.compile(r"[!-~]+")
_HOST = re.compile(r"[a-z0-9_.*-]+")


class Keys:
    """The keys of a service. With none, anyone who reaches it may do anything.

    The keys and `hosts` may each hold several, joined by commas. `no_key` says that it is meant if
    there is no key: an empty one then counts as none, and any address may be served. A key that is
    given is needed either way.
    """

    def __init__(
        self,
        api_key: str | None = None,
        read_key: str | None = None,
        hosts: str | None = None,
        *,
        no_key: bool = False,
    ) -> None:
        self._hosts = tuple(map(_pattern, hosts.split(","))) if hosts else ()
        self._no_key = no_key
        self._writing = _split(api_key, "api_key", may_be_empty=no_key)
        reading = _split(read_key, "read_key", may_be_empty=no_key)
        if {*reading} & {*self._writing}:
            raise FewhopError(
                f"{option('read_key')} is the same as {option('api_key')}, so it could write. "
                "Change it."
            )
        self._all = reading + self._writing
        self.required = bool(self._all)

    @classmethod
    def from_options(
        cls,
        *,
        api_key: str | None = None,
        read_key: str | None = None,
        hosts: str | None = None,
        no_key: bool = False,
    ) -> "Keys":
        """Take what is not given from the environment, where an empty key differs from none."""
        return cls(
            api_key=os.environ.get("FEWHOP_API_KEY") if api_key is None else api_key,
            read_key=os.environ.get("FEWHOP_READ_KEY") if read_key is None else read_key,
            hosts=os.environ.get("FEWHOP_ALLOWED_HOSTS") if hosts is None else hosts,
            no_key=no_key,
        )

    def check_address(self, address: str) -> None:
        """Raise if the service is at an address beyond loopback, and has no key by oversight."""
        if not (self.required or self._no_key) and _is_beyond_loopback(address):
            raise FewhopError(
                f"There is no key, so whoever reaches {address} could read and change the graph. "
                "Set FEWHOP_API_KEY. If something else guards that address, serve with --no-key "
                "(no_key=True in create_app).",
                "forbidden",
            )

    def check_read(self, headers: Headers) -> None:
        """Raise unless the request has a key, or needs none and calls the service by its name."""
        if not self.required:
            host = headers.get(b"host", b"")
            if not _is_own(host, self._hosts):
                raise FewhopError(
                    f"This service has no key, and is not known as {quoted(host.decode('latin-1'))}"
                    f". Any site can point its own name here, so name it in "
                    f"{option('allowed_hosts')}, or serve with {option('api_key')}.",
                    "unknown_host",
                )
        elif (given := _presented(headers)) is None:
            raise FewhopError(
                'This service needs a key. Send the header "Authorization: Bearer KEY".',
                "unauthorized",
            )
        elif not _among(given, self._all):
            raise FewhopError("This service does not know that key. Check it.", "unauthorized")

    def check_write(self, headers: Headers) -> None:
        """Raise unless a request that has passed `check_read` may also change the graph."""
        if self.required and not _among(_presented(headers) or b"", self._writing):
            raise FewhopError("That key can only read. Use the API key for a change.", "forbidden")
        # Any page can make a browser POST here, even with a password that the browser remembers.
        # It cannot add a bearer token, and the browser names the page's origin.
        origin, host = headers.get(b"origin"), headers.get(b"host", b"")
        if origin is None or (self.required and _scheme(headers) == b"bearer"):
            return
        if origin.partition(b"://")[2] != host:
            raise FewhopError(
                "A web page from another origin may not change the graph.", "cross_origin"
            )


def _split(keys: str | None, name: str, *, may_be_empty: bool) -> list[bytes]:
    """Return the keys that the setting of this `name` joins by commas."""
    setting = f"{option(name)} or FEWHOP_{name.upper()}"
    if keys is None or (may_be_empty and not keys.strip()):
        return []
    if not keys.strip():
        raise FewhopError(
            f"{setting} is set, but empty. Make a key with: openssl rand -hex 32. "
            f"To do without this key, unset it, or serve with {option('no_key')}."
        )
    parts = [part.strip() for part in keys.split(",")]
    if not all(map(_KEY.fullmatch, parts)):
        raise FewhopError(
            f"Each key in {setting} must be printable ASCII with no space, and not empty. "
            "Make one with: openssl rand -hex 32"
        )
    return [part.encode() for part in parts]


@lru_cache(64)
def _is_beyond_loopback(address: str) -> bool:
    try:
        return not ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:  # such as the path of a Unix socket
        return False


def _scheme(headers: Headers) -> bytes:
    return headers.get(b"authorization", b"").partition(b" ")[0].lower()


def _presented(headers: Headers) -> bytes | None:
    """A bearer token, or a password, which is all that a browser can send for a page."""
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if (scheme := scheme.lower()) == b"bearer":
        return value.strip()
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme == b"basic" else None
    except ValueError:
        return None


def _among(given: bytes, keys: list[bytes]) -> bool:
    found = False
    for key in keys:
        found |= compare_digest(key, given)  # whose time follows the length of its second argument
    return found


def _pattern(name: str) -> str:
    if not _HOST.fullmatch(pattern := name.strip().lower()):
        raise FewhopError(
            f"{option('allowed_hosts')} takes names with no scheme or port, such as "
            f"api.example.com or *.example.com, not {quoted(name)}."
        )
    return pattern


@lru_cache(64)
def _is_own(host: bytes, allowed: tuple[str, ...]) -> bool:
    """No site can have an IP address, localhost or a name without a dot resolve as it likes."""
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        patterns = "*.localhost", *allowed
        if "." not in name or any(fnmatchcase(name.removesuffix("."), each) for each in patterns):
            return True
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
