"""Moved."""

from deixis_server.session.summary import *  # noqa: F403
