"""Public sets come over TLS, and nothing stays in the cache that is cut short or changed."""

import gzip
import hashlib
import shutil
import ssl
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import trustme

from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.sources.public import downloads, ogb_files, planetoid


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/plain/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/")
        return self.end_headers()

    def copyfile(self, source, output):
        output.write(source.read(100 if "/cut/" in self.path else -1))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder on loopback that stands in for the sets' servers, under an authority of its own."""
    (root := tmp_path / "mirror").mkdir()
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        for module in (planetoid, ogb_files):
            monkeypatch.setattr(module, "URL", f"https://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield root
        server.shutdown()


@pytest.fixture
def products(mirror):
    tables = {
        "raw/edge": "0,1\n2,1\n",
        "raw/node-feat": "0.5,1\n2,3\n4,5\n",
        "raw/node-label": "10\n2\n10\n",
        **{f"split/sales_ranking/{p}": f"{n}\n" for n, p in enumerate(["train", "valid", "test"])},
    }
    with zipfile.ZipFile(mirror / "products.zip", "w") as archive:
        for name, text in tables.items():
            archive.writestr(f"products/{name}.csv.gz", gzip.compress(text.encode()))
    return mirror / "products.zip"


def test_checksums_are_those_of_the_sets_own_files(data_dir):
    files = [*data_dir.glob("planetoid/*/raw/*"), data_dir / "cora_ml/cora_ml.npz"]
    found = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert dict(downloads.CHECKSUMS.items() - found.items()).keys() == {"arxiv.zip"}


def test_set_is_downloaded_whole_and_once(data_dir, mirror, cache):
    shutil.copytree(data_dir / "planetoid/Cora/raw", mirror, dirs_exist_ok=True)
    (index := mirror / "ind.cora.test.index").rename(held := mirror / "held back")
    with pytest.raises(FewhopError, match=r"could not be downloaded.*404.*Point data_dir at"):
        Dataset.load("cora")
    index.write_bytes(held.read_bytes()[:-2])
    with pytest.raises(FewhopError, match=r"test.index has the SHA-256 \w+, not 297ce89"):
        Dataset.load("cora")
    assert not list(cache.rglob("ind.*"))
    held.replace(index)
    with ThreadPoolExecutor(2) as pool:  # as torchrun's processes ask
        assert [each.snapshot.nodes for each in pool.map(Dataset.load, ["cora"] * 2)] == [2708] * 2
    index.unlink()
    assert Dataset.load("cora").snapshot.nodes == 2708


def test_cut_file_in_the_cache_is_downloaded_again(products, cache):
    first = Dataset.load("ogbn-products").snapshot
    assert (first.edges, first.classes) == (2, ("10", "2"))
    assert first.arrays.features[0].tolist() == [0.5, 1]
    (edges,) = cache.rglob("edge.csv.gz")
    edges.write_bytes(edges.read_bytes()[:15])
    assert Dataset.load("ogbn-products").snapshot.fingerprint == first.fingerprint


@pytest.mark.parametrize(
    ("fault", "message"),
    [("cut", "complete message"), ("plain", "no TLS"), ("bit", "CRC"), ("stranger", "CERTIFICATE")],
)
def test_archive_that_is_not_to_be_trusted_is_not_kept(
    products, tmp_path, monkeypatch, cache, fault, message
):
    if fault == "bit":
        products.write_bytes(products.read_bytes().replace(b"\x1f\x8b", b"\x1f\x8c", 1))
    elif fault == "stranger":
        trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    else:
        (products.parent / fault).symlink_to(products.parent)
        monkeypatch.setattr(ogb_files, "URL", f"{ogb_files.URL}/{fault}")
    with pytest.raises(FewhopError, match=f"could not be downloaded.*{message}"):
        Dataset.load("ogbn-products")
    assert not [path for path in cache.rglob("*") if path.is_file()]
