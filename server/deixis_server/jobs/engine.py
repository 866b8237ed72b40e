"""Starts DBOS, which keeps its queues in PostgreSQL or in a SQLite file beside the database."""

from collections.abc import Sequence

from dbos import DBOS, DBOSConfig

import deixis
from deixis.errors import UnavailableError, first_line
from deixis_server.storage.database import Database


def launch(
    database: Database, worker_name: str, queues: Sequence[str], one_in_all: Sequence[str] = ()
) -> None:
    """Once in a process, after its workflows are declared.

    The process runs one workflow of each queue at a time. Of the queues in `one_in_all`, all
    workers together run one.
    """
    config: DBOSConfig = {
        "name": "deixis",
        "system_database_url": database.url if database.is_postgres else f"{database.url}-jobs",
        "application_version": deixis.__version__,
        "executor_id": worker_name,
        "log_level": "ERROR",
    }
    try:
        DBOS(config=config)
        DBOS.listen_queues(queues)
        DBOS.launch()
        for queue in queues:
            in_all = 1 if queue in one_in_all else None
            DBOS.register_queue(
                queue, global_concurrency=in_all, worker_concurrency=1, on_conflict="always_update"
            )
    except Exception as error:
        # DBOS counts as launched before it has connected, so a second try would start nothing.
        DBOS.destroy(destroy_registry=True)
        if database.is_postgres:
            step = "Check that the database's user may create the schema `dbos`."
        else:
            step = (
                f"If {config['system_database_url']} is damaged, stop the hub and its workers, and "
                "delete that file. It holds only queues."
            )
        raise UnavailableError(
            f"The queues cannot be opened: {first_line(error)}. {step}"
        ) from error
