"""fewhop follow"""

import gc
import logging.config
import signal
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Option

from fewhop.cli.options import Folder, Host, LogFormat, Store
from fewhop.core.errors import FewhopError, flag, need_extra, quoted, spelling_options
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import graph_id_of, open_store, store_url
from fewhop.core.replica.follower import Follower as StoreFollower
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import open_replica, prepare_for_serving
from fewhop.follow.follower import Follower
from fewhop.follow.source import Source
from fewhop.service.telemetry import logs

log = logging.getLogger(__name__)
_STOP_SECONDS = 5
_RETRY_SECONDS = 1


def follow(
    folder: Folder,
    graph: Annotated[
        Path | None, Option(metavar="FILE", help="A graph.toml whose database is PostgreSQL.")
    ] = None,
    kafka: Annotated[
        str | None, Option(metavar="HOSTS", help="Kafka's brokers, as HOST:PORT,HOST:PORT.")
    ] = None,
    topic: Annotated[
        list[str] | None,
        Option(metavar="TOPIC=TABLE", help="A topic, and the table or task that gets its rows."),
    ] = None,
    kafka_config: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="librdkafka's settings, as for SASL and TLS: NAME=VALUE lines."
        ),
    ] = None,
    store: Store = None,
    skip: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Do not follow this table or task of the graph.toml."),
    ] = None,
    slot: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The replication slot and the publication. By default fewhop_ and the graph's id.",
        ),
    ] = None,
    resync: Annotated[
        bool, Option("--resync", help="Start afresh from all that the source holds.")
    ] = False,
    drop_slot: Annotated[
        bool, Option("--drop-slot", help="Only drop the slot and the publication, and end.")
    ] = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None,
        Option(
            envvar="FEWHOP_PORT",
            min=0,
            max=65535,
            help="Serve metrics and probes on this port. By default there is none.",
        ),
    ] = None,
    log_format: LogFormat = "text",
) -> None:
    """Keep the live graph in step with PostgreSQL or Kafka, taking each change exactly once.

    It runs until it is stopped, and waits out a source or a store that is away. Of several
    followers one works, and the others wait to take over.
    """
    _check_flags(
        graph, kafka, topic, for_postgres={"skip": skip, "slot": slot, "drop_slot": drop_slot}
    )
    if kafka_config and not kafka:
        raise FewhopError("--kafka-config is for --kafka, not for PostgreSQL. Leave it out.")
    place = ModelFolder.at(folder)
    url = store_url(place, store)
    if graph and drop_slot:
        _drop_slot(graph, slot or _usual_slot(place, url))
        return
    logging.config.dictConfig(logs.configuration(log_format))
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    if (replica := _patient_replica(place, url, stop)) is None:
        return
    if replica.view.schema.plain:
        raise FewhopError(
            f"{folder} holds a plain graph, and only linked tables can follow a source. Send its "
            "changes to a server, or describe the data with a graph.toml and train again."
        )
    source: Source
    if graph:
        source = _postgres(graph, slot or _usual_slot(place, url), skip or [])
    else:
        source = _kafka(kafka or "", topic or [], kafka_config)
    follower = Follower(replica, source, resync=resync)
    gc.freeze()  # Each full collection would otherwise go through all that the imports made.
    upkeep = StoreFollower(replica, compact_after=None)
    with ExitStack() as stack:
        if port is not None:
            from fewhop.follow.metrics import FollowerMetrics, serving

            metrics = FollowerMetrics(follower.status, source.name, replica.view.schema.writable)
            stack.enter_context(serving(metrics, host, port))
        _run(follower, stop)
    upkeep.stop()
    replica.store.close()


def _check_flags(
    graph: Path | None, kafka: str | None, topics: list[str] | None, for_postgres: dict[str, object]
) -> None:
    if bool(graph) == bool(kafka):
        raise FewhopError("Name one source: --graph FILE, or --kafka HOSTS --topic TOPIC=TABLE.")
    if bool(kafka) != bool(topics):
        raise FewhopError(
            "--kafka HOSTS and --topic TOPIC=TABLE go together. Give both or neither."
        )
    if kafka and (given := [name for name, value in for_postgres.items() if value]):
        raise FewhopError(f"{flag(given[0])} is for PostgreSQL, not for --kafka. Leave it out.")


def _postgres(graph: Path, slot: str, skipped: list[str]) -> Source:
    from fewhop.follow.postgres.source import PostgresSource
    from fewhop.training.data.dataset.graph_toml.spec import naming_file, read_spec

    with naming_file(graph):
        return PostgresSource(read_spec(graph), slot, skipped)


def _kafka(hosts: str, pairs: list[str], config: Path | None) -> Source:
    need_extra("kafka", "confluent_kafka")
    from fewhop.follow.kafka import KafkaSource

    topics = {}
    for pair in pairs:
        topic, _, table = pair.partition("=")
        if not (topic and table) or topic in topics:
            raise FewhopError(f"--topic {quoted(pair)}: write TOPIC=TABLE, once for each topic.")
        topics[topic] = table
    return KafkaSource(hosts, topics, config)


def _usual_slot(folder: ModelFolder, url: str | None) -> str:
    with closing(open_store(url, folder)) as store:
        return f"fewhop_{graph_id_of(folder, store)}"


def _drop_slot(graph: Path, name: str) -> None:
    from fewhop.follow.postgres.source import drop_slot
    from fewhop.training.data.dataset.graph_toml.spec import naming_file, read_spec

    with naming_file(graph):
        was_there = drop_slot(read_spec(graph), name)
    print(f"Dropped the slot {name}." if was_there else f"There is no slot {name}.")


def _patient_replica(folder: ModelFolder, url: str | None, stop: threading.Event) -> Replica | None:
    """Open the store as a server does, waiting while it is away. Returns None if told to stop."""
    told = ""
    while not stop.is_set():
        try:
            prepare_for_serving(folder, url, seed=True)
            return open_replica(folder, url)
        except FewhopError as error:
            if error.code != "store_away":
                raise
            if str(error) != told:
                log.warning("%s Trying again.", told := str(error))
            stop.wait(_RETRY_SECONDS)
    return None


def _run(follower: Follower, stop: threading.Event) -> None:
    """Follow on another thread, since a call into a driver may not return for a signal.

    A follower may be killed at any point, so one that does not end in time is left behind.
    """
    outcome = Future[None]()

    def work() -> None:
        try:
            with spelling_options(flag):
                follower.run(stop)
        except Exception as error:
            outcome.set_exception(error)
        stop.set()

    thread = threading.Thread(target=work, name="fewhop-source", daemon=True)
    thread.start()
    stop.wait()
    thread.join(_STOP_SECONDS)
    if outcome.done():
        outcome.result()
