"""A spool and a rig file that an early Deixis wrote. They are never regenerated."""

import hashlib
import shutil
from collections import defaultdict
from contextlib import closing

import numpy as np

from deixis import wire
from deixis.rig import load_rig
from deixis_agents.runtime.spool import Spool
from deixis_server.recording.ingest import validation
from tests.support.shared_data import ROOT

GOLDEN = ROOT / "tests/golden"


def test_the_hub_accepts_every_sample_of_the_golden_spool(tmp_path):
    streams, values = {}, defaultdict(list)
    with closing(Spool(shutil.copytree(GOLDEN / "spool", tmp_path / "spool"))) as spool:
        while record := spool.read():
            tick, accepted = validation.check(wire.Tick.from_bytes(record[0]), "lab", streams)
            assert tick.refusals == []
            for batch, samples in zip(tick.batches, accepted, strict=True):
                name = streams[batch.info.stream_id].description.name
                values[name].extend(samples.arrays["values"])
    assert {
        name: (len(rows), hashlib.sha256(np.array(rows)).hexdigest()[:16])
        for name, rows in values.items()
    } == {
        "lab/skeleton/Main": (566, "60c9c8d5ce442984"),
        "lab/microphones": (150695, "5900f1640f0c2d8e"),
    }


def test_the_golden_rig_file_loads():
    rig = load_rig(GOLDEN / "rig.toml")
    assert (rig.name, rig.checks.timecode, rig.checks.calibration) == ("First lab", False, False)
    streams = [(each.name, each.wearer) for each in rig.agents["lab"].streams]
    assert streams == [("skeleton/Main", "main"), ("microphones", None)]
