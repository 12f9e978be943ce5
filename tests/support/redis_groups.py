"""A Redis Cluster, and a primary with replicas and Sentinels: real processes on loopback."""

from contextlib import ExitStack

import redis
import trustme

from support.processes import Redis, eventually, free_port

PASSWORD, SENTINEL_PASSWORD = "s3cret@data", "s3cret-sentinel"


class Node(Redis):
    """One that speaks only TLS, and asks for a password."""

    def __init__(self, directory, options, password, config=()):
        directory.mkdir()
        self.directory, self.port = directory, free_port()
        ca, pem = directory.parent / "ca.pem", directory.parent / "server.pem"
        lines = [
            *("bind 127.0.0.1", "port 0", f"tls-port {self.port}", f"dir {directory}"),
            *(f"tls-cert-file {pem}", f"tls-key-file {pem}", f"tls-ca-cert-file {ca}"),
            *("tls-auth-clients no", "tls-replication yes", "tls-cluster yes"),
            *(f"requirepass {password}", *config),
        ]
        (directory / "conf").write_text("\n".join(lines) + "\n")
        self.options = options
        self.client = redis.Redis(
            "127.0.0.1", self.port, 0, password, ssl=True, ssl_ca_certs=ca, retry=None, protocol=2
        )
        self.start()

    def start(self):
        self.launch(
            ["redis-server", self.directory / "conf", *self.options], self.directory / "log"
        )
        eventually(self._answers)


class Group(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, authority = directory, trustme.CA()
        authority.cert_pem.write_to_path(directory / "ca.pem")
        pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pair.write_to_path(directory / "server.pem")

    def __enter__(self):
        try:
            self.form()
        except BaseException:
            self.close()
            raise
        return self

    def add(self, name, *config, options=(), password=PASSWORD):
        return self.enter_context(Node(self.directory / name, options, password, config))

    def add_data(self, name, *config):
        durable = 'save ""', "appendonly yes", "appendfsync always"
        return self.add(
            name, *durable, f"masterauth {PASSWORD}", "repl-diskless-sync-delay 0", *config
        )

    def url_of(self, kind, nodes, path=""):
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        query = f"ssl_ca_certs={self.directory / 'ca.pem'}"
        return f"rediss+{kind}://:{PASSWORD.replace('@', '%40')}@{hosts}{path}?{query}"


class Cluster(Group):
    def form(self):
        buses = [free_port() for _ in range(3)]
        self.nodes = [
            self.add_data(f"node-{bus}", "cluster-enabled yes", f"cluster-port {bus}")
            for bus in buses
        ]
        for at, node in enumerate(self.nodes):
            first, end = at * 16384 // 3, (at + 1) * 16384 // 3
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", at + 1)
        for at, node in enumerate(self.nodes):
            meet = "CLUSTER", "MEET", "127.0.0.1", self.nodes[at - 1].port, buses[at - 1]
            node.client.execute_command(*meet)
        eventually(
            lambda: all(n.client.cluster("info")["cluster_state"] == "ok" for n in self.nodes)
        )
        self.url = self.url_of("cluster", self.nodes)

    def emptied(self):
        for node in self.nodes:
            node.client.flushall()
        return self

    def move_keys(self, target):
        """Reshard, as redis-cli does. Yields once, when only one key has gone."""
        (source,) = [node for node in self.nodes if node.client.dbsize()]
        slot = source.client.execute_command("CLUSTER", "KEYSLOT", "{fewhop}")
        old, new = (node.client.execute_command("CLUSTER", "MYID") for node in (source, target))
        target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", old)
        source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", new)
        source.client.migrate("127.0.0.1", target.port, "{fewhop}:head", 0, 9000, auth=PASSWORD)
        yield
        source.client.migrate(
            "127.0.0.1", target.port, source.client.keys(), 0, 9000, auth=PASSWORD
        )
        for node in sorted(self.nodes, key=lambda node: node is not target):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", new)


class Sentinels(Group):
    """A primary, two replicas, and Sentinels, which have a password of their own."""

    def __init__(self, directory, count):
        super().__init__(directory)
        self.count = count

    def form(self):
        first = self.add_data("primary")
        following = f"replicaof 127.0.0.1 {first.port}"
        self.nodes = [first, *(self.add_data(f"replica-{n}", following) for n in range(2))]
        eventually(lambda: self.replicas_of(first) == 2)
        watch = [
            f"sentinel monitor graph 127.0.0.1 {first.port} 2",
            f"sentinel auth-pass graph {PASSWORD}",
            "sentinel failover-timeout graph 10000",
        ]
        self.sentinels = [
            self.add(f"sentinel-{n}", *watch, options=["--sentinel"], password=SENTINEL_PASSWORD)
            for n in range(self.count)
        ]
        for sentinel in self.sentinels:  # so that they find each other, and news, sooner
            periods = "publish-period", 100, "info-period", 300, "ask-period", 100
            sentinel.client.execute_command("SENTINEL", "DEBUG", *periods)
        eventually(lambda: all(map(self._knows_everyone, self.sentinels)))
        login = f"&sentinel_password={SENTINEL_PASSWORD}"
        self.url = self.url_of("sentinel", self.sentinels, "/graph/1") + login

    def _knows_everyone(self, sentinel):
        state = sentinel.client.sentinel_master("graph")
        return (state["num-other-sentinels"], state["num-slaves"]) == (self.count - 1, 2)

    def kill_primary(self):
        """Until now the Sentinels were patient, so that a busy machine caused no failover."""
        (old := self.primary()).kill()
        for sentinel in self.sentinels:
            sentinel.client.sentinel_set("graph", "down-after-milliseconds", 1500)
        eventually(lambda: self.primary() is not old)

    def primary(self):
        port = self.sentinels[-1].client.sentinel_master("graph")["port"]
        return next(node for node in self.nodes if node.port == port)

    @staticmethod
    def replicas_of(node):
        info = node.client.info("replication")
        return sum(info[f"slave{n}"]["state"] == "online" for n in range(info["connected_slaves"]))
