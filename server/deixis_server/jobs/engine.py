"""Starts DBOS, which keeps its queues in PostgreSQL or in a SQLite file beside the database."""

from collections.abc import Sequence

from dbos import DBOS, DBOSConfig

import deixis
from deixis_server.storage.database import Database


def launch(database: Database, worker_name: str, queues: Sequence[str]) -> None:
    """Once in a process, after its workflows are declared. It runs one at a time of each queue."""
    config: DBOSConfig = {
        "name": "deixis",
        "system_database_url": database.url if database.is_postgres else f"{database.url}-jobs",
        "application_version": deixis.__version__,
        "executor_id": worker_name,
        "log_level": "WARNING",
    }
    try:
        DBOS(config=config)
        DBOS.listen_queues(queues)
        DBOS.launch()
        for queue in queues:
            DBOS.register_queue(queue, worker_concurrency=1, on_conflict="always_update")
    except Exception:
        # DBOS counts as launched before it has connected, so a second try would start nothing.
        DBOS.destroy(destroy_registry=True)
        raise
