"""Replicas in the test's own process, which move only when they are told to."""

from fewhop.core.inference.messages import parsed
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica import snapshots, writes
from fewhop.core.replica.replica import Replica
from fewhop.core.replica.startup import prepare_for_serving
from fewhop.core.schema.change import Change


def replica_of(folder, url=None):
    place = ModelFolder.at(folder)
    prepare_for_serving(place, url, seed=True)
    return Replica(place, open_store(url, place))


def write(replica, key=None, **parts):
    return writes.write(replica, parsed(Change, parts), key)


def compact(replica):
    return snapshots.compact(replica.store, replica.graph_id, replica.now, force=False)
