"""A program that ai2thor's Controller takes for Unity. It has the real rooms, drawn as boxes.

    unity = StandIn(tmp_path)
    Simulator(unity.settings())
    deixis("thor", "selftest", **unity.environment)
    hub.agent("thor", **unity.environment)

As in Unity: SetObjectPoses hides what it is not given and renews every objectId, the picture lags
a step, depth is short, and `visible` means near. It adds four walls, and no ceiling.
"""

import json
import shlex
import sys
from pathlib import Path

from deixis_thor.settings import ThorSettings
from tests.support.shared_data import real


class StandIn:
    def __init__(self, folder, **faults):
        self.rooms = real("thor/rooms")
        self.folder = folder / "Unity's builds"
        self.folder.mkdir(parents=True)
        self.path = self.folder / "thor stand-in"
        command = [sys.executable, Path(__file__).with_name("unity") / "main.py"]
        words = shlex.join(map(str, [*command, self.folder, self.rooms]))
        self.path.write_text(f'#!/bin/sh\nOPENBLAS_NUM_THREADS=1 exec {words} "$@"\n')
        self.path.chmod(0o755)
        (self.folder / "log").touch()
        # It never opens that display.
        self.environment = {"DEIXIS_THOR_EXECUTABLE": str(self.path), "DISPLAY": ":99"}
        self.imitate(**faults)

    def settings(self, **others):
        return ThorSettings(executable=self.path, display=":99", **others)

    def imitate(self, **faults):
        """From now on, these and no others.

        exit, die, hang: the action at which, or "start". garble, lacks, ignores: an action.
        colours: "stale" keeps the old objectIds' pixels and table, "stale_table" the table alone.
        unlisted: a kind that the colour table lacks. renamed: kinds whose names are new.
        near: the clip plane. third_depth, roll: factors for third-party cameras.
        stuck: nothing opens or switches. blind: it sends no pictures.
        """
        draft = self.folder / "faults.new"
        draft.write_text(json.dumps(faults))
        draft.replace(self.folder / "faults.json")

    def log(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().split("\n")[:-1]]

    def starts(self):
        return [entry for entry in self.log() if "started" in entry]

    def actions(self, start):
        """Of the first Unity that was started, or the second, and so on."""
        pid = self.starts()[start]["pid"]
        return [
            entry["action"] for entry in self.log() if entry["pid"] == pid and "action" in entry
        ]

    def running(self):
        return [entry["pid"] for entry in self.starts() if is_running(entry["pid"])]


def is_running(pid):
    """An orphan stays a zombie where process 1 reaps none."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
