import numpy as np

from deixis.clock_fit import ClockMap, fit_frames, fit_probes
from deixis.clocks import MILLISECOND_NS, SECOND_NS, HostClock, Instant, Probe

HOUR_NS = 3600 * SECOND_NS


def probe(local_ns, reference_ns, out_ns, back_ns):
    sent, remote = Instant("a" * 8, local_ns - out_ns), Instant("b" * 8, reference_ns)
    return Probe.from_round_trip(sent, remote, local_ns + back_ns)


def test_sleep_begins_an_epoch_and_a_wall_clock_step_does_not():
    now = {"counter": 10 * SECOND_NS, "wall": 0, "sleepless": 0}
    clock = HostClock(lambda: now["counter"], lambda: now["wall"], lambda: now["sleepless"])
    first = clock.now().epoch
    now["wall"] -= HOUR_NS
    assert clock.now().epoch == first
    now["sleepless"] += 60 * SECOND_NS
    assert first != clock.now().epoch == clock.now().epoch


def test_clocks_that_drift_apart_do_not_pass_for_a_sleep():
    hours = [0]
    clock = HostClock(lambda: hours[0] * HOUR_NS, int, lambda: hours[0] * (HOUR_NS + 180_000_000))
    epochs = set()
    for hours[0] in range(24):  # 50 ppm
        epochs.add(clock.now().epoch)
    assert len(epochs) == 1


def test_a_drift_that_wanders_for_an_hour_is_followed_within_the_stated_bound():
    random = np.random.default_rng(1)

    def truth(local_ns):
        wander_ns = 2e6 * np.sin(local_ns / HOUR_NS * 6)
        return 1_790_000_000 * SECOND_NS + local_ns + (local_ns * 150e-6 + wander_ns).astype(int)

    local = np.arange(0, HOUR_NS, 2 * SECOND_NS)
    delays = (50_000 + random.exponential(200_000, (len(local), 2))).astype(int)
    delays[-1] = (900 * MILLISECOND_NS, 50_000)  # One wild probe must not pull the end.
    rows = np.column_stack([local, truth(local), delays]).tolist()
    fit = fit_probes([probe(*row) for row in rows])
    worst_ns = np.abs(fit.map(local) - truth(local)).max()
    assert worst_ns < min(100_000, fit.error_ns(0, HOUR_NS))


def test_one_probe_gives_an_offset_whose_bound_grows_with_distance():
    fit = fit_probes([probe(1000 * SECOND_NS, 5 * SECOND_NS, 100_000, 100_000)])
    assert fit.map.at(1010 * SECOND_NS) == 15 * SECOND_NS
    assert fit.error_ns(1000 * SECOND_NS, 1000 * SECOND_NS) == 100_000
    assert fit.error_ns(1000 * SECOND_NS, 1010 * SECOND_NS) == 2_100_000


def test_frames_are_fitted_by_their_numbers_so_a_hole_moves_nothing():
    frames = np.setdiff1d(np.arange(0, 14_400, 24), np.arange(6000, 6120))
    truth_ns = frames * SECOND_NS // 240
    arrivals_ns = truth_ns + np.random.default_rng(2).exponential(5e6, len(frames)).astype(int)
    assert np.abs(fit_frames(frames, arrivals_ns, 1e9 / 240)(frames) - truth_ns).max() < 200_000


def test_first_reaching_agrees_with_the_map_at_every_edge():
    clock_map = ClockMap.through([0, 48_000, 96_000], [7, SECOND_NS + 313, 2 * SECOND_NS - 999])
    for frame in (-5, 0, 1, 47_999, 48_000, 48_001, 200_000):
        time_ns = clock_map.at(frame)
        found = [clock_map.first_reaching(time_ns + shift) for shift in (-1, 0, 1)]
        assert found == [frame, frame, frame + 1]


def test_a_reading_maps_the_same_alone_among_neighbours_and_among_all():
    random = np.random.default_rng(3)
    knots = np.cumsum(random.integers(1, 60 * SECOND_NS, 50))
    drift_ns = np.cumsum(random.integers(-(10**6), 10**6, 50))
    clock_map = ClockMap.through(knots, knots + drift_ns + 1_800_000_000 * SECOND_NS)
    readings = np.sort([*knots, *(knots - 1), *random.integers(-HOUR_NS, HOUR_NS, 900)])
    together = clock_map(readings).tolist()
    assert clock_map(knots).tolist() == list(clock_map.target)
    assert [clock_map.at(reading) for reading in readings] == together
    assert [ns for few in np.split(readings, 250) for ns in clock_map(few).tolist()] == together
    assert clock_map([]).shape == (0,)


def test_trips_too_short_for_the_clock_to_see_still_give_a_fit():
    fit = fit_probes([probe(n * SECOND_NS, n * SECOND_NS + 777, 0, 0) for n in range(1, 30)])
    assert fit.map.at(10 * SECOND_NS) == 10 * SECOND_NS + 777
