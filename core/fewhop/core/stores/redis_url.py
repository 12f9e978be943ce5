"""The URL of a Redis store: one server, the Sentinels that watch one, or the nodes of a Cluster."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from fewhop.core.errors import FewhopError

Address: TypeAlias = tuple[str, int]
SCHEME = re.compile(r"(rediss?)(?:\+(sentinel|cluster))?")
TIMEOUT_SECONDS = 3
# redis-py's others change what replies look like, or send a write twice.
_OPTIONS = re.compile(
    r"ssl_\w+|socket_\w+|db|username|password|client_name|health_check_interval|connection_class"
)
_FORMS = {
    "": "redis://[USER][:PASSWORD]@HOST[:PORT][/DB]",
    "sentinel": "redis+sentinel://[USER][:PASSWORD]@HOST[:PORT][,HOST...]/NAME[/DB]",
    "cluster": "redis+cluster://[USER][:PASSWORD]@HOST[:PORT][,HOST...]",
}


@dataclass(frozen=True)
class RedisUrl:
    """A Redis store's URL, taken apart."""

    name: str
    """The URL without its login and its query, which is safe to show."""
    kind: str
    """Either "sentinel", "cluster", or empty."""
    addresses: tuple[Address, ...]
    service: str
    """The name by which the Sentinels know the primary."""
    replicas: int | None
    """How many Redis replicas must have a write before it is answered, if the URL says."""
    durable: bool
    """False where the URL accepts that acknowledged changes can be lost."""
    options: dict[str, Any] = field(repr=False)
    sentinel_login: dict[str, Any] = field(repr=False)

    @property
    def has_password(self) -> bool:
        given = self.options | {"sentinel_password": self.sentinel_login.get("password")}
        return any(value for name, value in given.items() if name.endswith("password"))

    @classmethod
    def parse(cls, url: str) -> "RedisUrl":
        """Read a URL. The error for a wrong one does not quote it, since it may hold a password."""
        kind = url.partition("://")[0].partition("+")[2]
        try:
            parsed = _parsed(url, kind)
            pool = parsed.client(parsed.addresses[0]).connection_pool
            pool.connection_class(**pool.connection_kwargs)  # fails now on an unknown option
        except (ValueError, TypeError, redis.RedisError):
            raise FewhopError(
                f"The store's URL is not of the form {_FORMS[kind]}[?OPTION=VALUE], with "
                "replicas=N, durable=no, or redis-py's options for TLS, sockets and logging in. "
                "Percent-encode / ? # and @ in a password."
            ) from None
        return parsed

    def client(self, address: Address, **overrides: Any) -> Any:
        """Return a client for one server, which has not connected yet."""
        options: dict[str, Any] = {
            "host": address[0],
            "port": address[1],
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),  # a write whose reply was lost must not be sent again
            "protocol": 2,
        }
        return redis.Redis.from_pool(redis.ConnectionPool(**options | self.options | overrides))


def _parsed(url: str, kind: str) -> RedisUrl:
    scheme, _, rest = url.partition("://")
    authority, path, query = _split(rest)
    login, _, hosts = authority.rpartition("@")
    addresses = tuple(_address(host, kind) for host in hosts.split(","))
    steps = [step for step in path.split("/") if step]
    service = unquote(steps.pop(0)) if kind == "sentinel" and steps else ""
    if "connection_class=" in query or (kind == "sentinel" and not service):
        raise ValueError
    options: dict[str, Any] = parse_url(  # type: ignore[no-untyped-call]
        f"{scheme.partition('+')[0]}://{login}@/{int('/'.join(steps) or 0)}{query}"
    )
    replicas = int(options.pop("replicas")) if "replicas" in options else None
    durable, names = options.pop("durable", "yes").lower(), ("username", "password")
    sentinel_login = {name: options.pop(f"sentinel_{name}", None) for name in names if service}
    if (
        not all(map(_OPTIONS.fullmatch, options))
        or (replicas or 0) < 0
        or durable not in ("yes", "no")
        or (kind == "cluster" and options["db"])
        or (not kind and len(addresses) > 1)
    ):
        raise ValueError
    place = {"": f"/{options['db']}", "sentinel": f"/{service}/{options['db']}", "cluster": ""}
    name = f"{scheme}://{hosts}{place[kind]}"
    return RedisUrl(
        name=name,
        kind=kind,
        addresses=addresses,
        service=service,
        replicas=replicas,
        durable=durable == "yes",
        options=options,
        sentinel_login=sentinel_login,
    )


def _split(rest: str) -> tuple[str, str, str]:
    """Return the authority, the path and the query. urlsplit refuses several IPv6 addresses."""
    # An @ further on is the sign of a password that was not encoded, and would be shown as a host.
    if not (match := re.fullmatch(r"([^/?#]*)([^?#@]*)(\?[^#@]*)?", rest)):
        raise ValueError
    return match[1], match[2], match[3] or ""


def _address(host: str, kind: str) -> Address:
    parts = urlsplit(f"//{host}")
    if not parts.hostname:
        raise ValueError
    parts.hostname.encode("idna")  # or the socket would raise a UnicodeError
    return unquote(parts.hostname), parts.port or (26379 if kind == "sentinel" else 6379)
