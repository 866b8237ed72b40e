"""The voices that come with the demo."""

import soundfile

from deixis_agents.simulators import script

SCRIPT = script.load_script()


def test_the_voices_last_a_minute_take_turns_and_say_that_they_are_synthetic():
    voices, speakers = script.load_voices(SCRIPT), list(SCRIPT.stands_at)
    assert 50 < len(voices) / script.VOICE_RATE_HZ == SCRIPT.length_s < 75
    for line in SCRIPT.lines:
        level = voices[round(line.start_s * 48_000) : round(line.end_s * 48_000)].std(axis=0)
        assert level[speakers.index(line.speaker)] > 20 * level.min()
    for speaker in speakers:
        with soundfile.SoundFile(script._FOLDER / f"synthetic-{speaker}.ogg") as file:
            assert file.comment.startswith("Synthetic speech")
