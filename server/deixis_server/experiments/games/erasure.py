"""Deletes the games that were dealt from an erased release, since they hold its words and views.

A release's files do not contain its name, so it is identified by the hash of its manifest.
"""

import hashlib
import shutil
import time
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from deixis.errors import DeixisError
from deixis_server.settings import Settings
from deixis_server.storage import erasure_register, releases
from deixis_server.storage.database import Database
from deixis_server.storage.erasure_register import Erased

_MANIFEST = "release.json"


def release_digest(folder: Path | None) -> str:
    """Return the hash of a release's manifest, or an empty string if the folder is no release."""
    with suppress(OSError):
        return hashlib.sha256((folder / _MANIFEST).read_bytes()).hexdigest() if folder else ""
    return ""


def is_erased(database: Database, digest: str) -> bool:
    with database.read() as tx:
        return erasure_register.get(tx, digest) is not None


def forget_releases(database: Database, settings: Settings, build_ids: Collection[str]) -> None:
    """Register these builds' releases as erased, and delete their games.

    Call this before their files are deleted.
    """
    with database.read() as tx:
        held = [each for each in releases.by_name(tx).values() if each.build_id in build_ids]
    digests = set()
    for release in held:
        for path in (settings.data / "builds" / release.build_id).glob("*.zip"):
            # An unfinished release has an incomplete zip, and no games.
            with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                digests.add(hashlib.sha256(archive.read(_MANIFEST)).hexdigest())
    if digests:
        with database.write() as tx:
            erasure_register.save(tx, [Erased(each, "release", time.time_ns()) for each in digests])
        _delete_games(settings, digests)


def _delete_games(settings: Settings, digests: set[str]) -> None:
    if not any(settings.data.glob("games/*")):
        return
    # These are imported here, so that a hub without games does not load their libraries.
    from deixis_server.experiments.games.experiment import read_experiment
    from deixis_server.experiments.games.live_game import DEALT, Dealt
    from deixis_server.experiments.games.results import GAMES_FOLDER
    from deixis_server.experiments.run_folders import read_plan

    sets = {}
    with suppress(DeixisError):
        sets = read_experiment(settings.games).sets if settings.games else {}
    for path in (settings.data / GAMES_FOLDER).glob(f"*/{DEALT}"):
        try:
            dealt = read_plan(path, Dealt)
        except DeixisError:
            continue
        # The first version of Deixis did not store a game's release. If the game's set does not
        # identify one, the game is deleted.
        plan = sets.get(dealt.deal.setting.set)
        digest = dealt.release or release_digest(plan.path if plan else None)
        if dealt.deal.is_scene and (digest in digests or not digest):
            path.unlink()
            shutil.rmtree(path.parent, ignore_errors=True)
