"""Samples put into a session as an import does, with no file."""

from deixis_server.datasets.imports import streams
from deixis_server.session.samples.recording import Recordings


def add_series(database, session_id, description, blocks, *placing):
    duration_ns = Recordings(database).open(session_id).timeline.duration_ns
    where = streams.StreamTiming(*placing)
    with (
        streams.staged(database, session_id, duration_ns, description, blocks, where) as staged,
        database.write() as tx,
    ):
        streams.publish(tx, session_id, staged)
    return staged.stream.id
