"""Whose speech an imported recording of one channel is."""

import numpy as np
import pytest
import soundfile

from deixis_server.annotation.label_studio.transcript_payload import speakers
from deixis_server.session.samples.recording import Recordings
from tests.support.lab_files import run_import


@pytest.mark.parametrize(
    ("files", "options", "expected", "note"),
    [
        (1, {"roles": ["main", "interlocutor"]}, ["unknown", "main", "interlocutor"], "is unknown"),
        (1, {"roles": ["interlocutor"]}, ["interlocutor"], ""),
        (1, {}, ["main"], "is taken as the main speaker's"),
        (1, {"roles": ["main", "interlocutor"], "speakers": ["main"]}, ["main"], ""),
        (2, {"roles": ["main", "interlocutor"]}, ["main", "interlocutor"], ""),
    ],
)
def test_one_channel_is_nobodys_if_several_took_part(
    sqlite, tmp_path, files, options, expected, note
):
    paths = [tmp_path / f"{number}.wav" for number in range(files)]
    for path in paths:
        soundfile.write(path, np.zeros(16_000), 8000)
    summary = run_import(sqlite, *paths, **options)
    assert speakers(Recordings(sqlite).open(summary.session_id)) == [*expected, "other"]
    assert [note in each for each in summary.files[0].notes] == [True] * bool(note)
