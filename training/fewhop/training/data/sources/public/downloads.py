"""Downloads a file over TLS, and checks it against the checksum that SHA256SUMS has for it.

No checksum is published for OGB's products.zip and proteins.zip. They are checked by the length
that the server states, and by their own CRCs as they are unpacked.
"""

import hashlib
import logging
from pathlib import Path

import httpx

log = logging.getLogger(__name__)
_SUMS = Path(__file__).with_name("SHA256SUMS").read_text()
CHECKSUMS = {name: digest for digest, name in map(str.split, _SUMS.splitlines())}


class DownloadError(Exception):
    """The file did not arrive, or is not the one that was expected."""


def download(url: str, folder: Path) -> Path:
    """Download a file into `folder`, check it, and return its path."""
    path, digest = folder / url.rpartition("/")[2], hashlib.sha256()
    log.info("Downloading %s", url)
    http = httpx.Client(follow_redirects=True, timeout=60, event_hooks={"request": [_need_tls]})
    try:
        with http, http.stream("GET", url) as response, path.open("wb") as file:
            if not response.is_success:
                raise DownloadError(f"{url} answered {response.status_code}")
            for chunk in response.iter_bytes():
                digest.update(chunk)
                file.write(chunk)
    except httpx.HTTPError as error:
        raise DownloadError(f"{url}: {str(error) or type(error).__name__}") from error
    if (found := digest.hexdigest()) != CHECKSUMS.get(path.name, found):
        raise DownloadError(f"{url} has the SHA-256 {found}, not {CHECKSUMS[path.name]}")
    return path


def _need_tls(request: httpx.Request) -> None:
    if request.url.scheme != "https":
        raise DownloadError(f"{request.url} has no TLS")
