"""Makes a restored database a copy, with an identity of its own."""

from deixis.fields import new_id
from deixis_server.storage import reference_tasks, tasks
from deixis_server.storage.database import Transaction, get_property, set_property


def give_new_id(tx: Transaction) -> str:
    """Agents and Label Studio's projects know a database by its id."""
    set_property(tx, "copy_of", get_property(tx, "database_id"))
    set_property(tx, "database_id", made := new_id())
    for link in (tasks.PROJECT_URL, reference_tasks.PROJECT_URL):
        set_property(tx, link, "")
    return made
