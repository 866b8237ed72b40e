"""Ranks a room's objects as the referents of a phrase, and says why."""

from deixis_server.annotation.references.referents.ranker import RANKER, Ranker, Sight

__all__ = ["RANKER", "Ranker", "Sight"]
