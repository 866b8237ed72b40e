"""Erasing without a hub's process, and searching for what is left."""

from contextlib import closing

import sqlalchemy as sa

from deixis.clocks import HostClock
from deixis_server.datasets.privacy import erasure
from deixis_server.jobs.work import Work
from deixis_server.recording.ingest.writer import Writer
from deixis_server.settings import Settings
from deixis_server.storage import builds


def quietly(share, detail=""):
    pass


def finish(database, build_id, folder):
    with database.write() as tx:
        request = builds.get(tx, build_id).request
        builds.remove(tx, [build_id])
    work = Work(database, Settings(data=folder), build_id, request, folder, quietly)
    return erasure.build(work).result


def withdraw(database, pseudonym, folder):
    with closing(Writer(database, HostClock())) as writer:
        writer.start()
        ids = [each.id for each in erasure.preview(database, pseudonym).sessions]
        done = erasure.withdraw(database, writer, lambda _: None, pseudonym, ids)
    return finish(database, done.build_id, folder)


def delete(database, session_id, folder):
    return finish(database, erasure.erase(database, lambda _: None, [session_id], False), folder)


def size_bytes(database):
    if not database.is_postgres:
        return sum(each.stat().st_size for each in database.folder().glob("deixis.sqlite*"))
    with database.read() as tx:
        return tx.scalar(sa.text("SELECT pg_total_relation_size('batches')"))


def traces(words, database, *folders):
    """Where any of the words is: in a file, in any table of any schema, or in the statistics."""
    files = [each for folder in folders for each in folder.rglob("*")]
    contents = {}
    if database.is_postgres:
        with database.maintain() as tx:
            tx.exec_driver_sql("CHECKPOINT")
            tables = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname"
            tables += " NOT IN ('pg_catalog', 'information_schema')"
            for name in [*tx.scalars(sa.text(tables)), "pg_stats"]:
                rows = tx.scalars(sa.text(f"SELECT each::text FROM {name} each"))
                contents[name] = " ".join(rows).encode()
            own = database.folder() / tx.scalar(sa.text("SELECT pg_relation_filepath('sessions')"))
        files += own.parent.iterdir()
    else:
        files += database.folder().glob("deixis.sqlite*")
    contents |= {str(each): each.read_bytes() for each in files if each.is_file()}
    return sorted(
        (word, place)
        for place, content in contents.items()
        for word in words
        if word.encode() in content or word in place
    )
