"""The code that agents, hub and client share: clocks, streams, the wire format and the rig file."""

from typing import TYPE_CHECKING

from deixis.errors import DeixisError

if TYPE_CHECKING:
    from deixis.client import Client
else:

    def __getattr__(name: str) -> object:
        # Agents import this package too, and have no use for the client.
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from deixis.client import Client

        return Client


__version__ = "0.1.0"
__all__ = ["Client", "DeixisError", "__version__"]
