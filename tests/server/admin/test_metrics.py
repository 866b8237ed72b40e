"""The scrape of a real hub, as Prometheus' own parser reads it."""

from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from deixis_agents.simulators.motive import SimulatedMotive
from tests.support.motives import NoiseStage
from tests.support.processes import running, until
from tests.support.services import Postgres


def scrape(hub):
    reply = hub.http.get(f"{hub.url}/metrics").raise_for_status()
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [s for family in text_string_to_metric_families(reply.text) for s in family.samples]
    found = {(s.name.removeprefix("deixis_"), *s.labels.values()): s.value for s in samples}
    assert len(found) == len(samples)
    return found


def test_metrics_follow_a_session_and_outlast_a_frozen_database(start_hub):
    with closing(Postgres()) as postgres, running(SimulatedMotive(NoiseStage())) as motive:
        hub = start_hub(postgres.new_database())
        hub.natnet_agent(motive)
        hub.await_live("skeleton")
        skeleton = next(s for s in hub.get("/rig")["streams"] if s["kind"] == "skeleton")
        live = ("stream_live", skeleton["agent"], skeleton["name"])
        until(lambda: scrape(hub)[live] == 1)
        idle = scrape(hub)
        assert [idle[name,] for name in ("recording", "workers")] == [0, 0]
        assert idle["agent_connected", skeleton["agent"]] == 1
        assert idle["service_state", "speech", "absent"] == 1
        assert idle["last_backup_timestamp_seconds",] == 0
        assert idle["process_resident_memory_bytes",] > 0

        session = hub.record("Zebedee", participants=[{"role": "main", "pseudonym": "Quixote"}])
        during = scrape(hub)
        assert (during["recording",], during["sessions", "recording"]) == (1, 1)
        assert not any(word in str(during) for word in ("Zebedee", "Quixote", session))

        postgres.freeze()
        try:
            until(lambda: scrape(hub).get(("findings", "not_stored", "alarm")))
            frozen = scrape(hub)
        finally:
            postgres.thaw()
        assert (frozen["database_up",], frozen[live], frozen["recording",]) == (0, 0, 1)
        assert frozen["commit_age_seconds",] > 1
        assert ("sessions", "recording") not in frozen

        hub.finish(session)
        after = scrape(hub)
        assert (after["database_up",], after["recording",]) == (1, 0)
        assert (after["sessions", "recording"], after["sessions", "complete"]) == (0, 1)
        hub.process.terminate()
        hub.process.wait()
