"""What a spool must do for a database that it has left. The Python and C# spools both pass it."""

import time

RIGHT, WRONG = "a" * 16, "b" * 16


def end_hold(agent, days_ago):
    (agent.folder / RIGHT / "hold-until").write_text(str(round(time.time() - days_ago * 86_400)))
    agent.restart()


def meet_the_wrong_hub(agent, take):
    agent.connect(RIGHT)
    agent.capture([1])
    agent.deliver(take)
    agent.connect(WRONG)
    agent.capture([2, 3])
    assert agent.deliver() == [2, 3]


def delivered_to_the_right_hub(agent):
    agent.connect(RIGHT)
    return [number for number in agent.deliver() if number != 1]


def a_take_is_held_across_a_restart_and_a_take_on_the_other_hub(agent):
    meet_the_wrong_hub(agent, "pilot, take 2")
    agent.restart()
    agent.capture([4])
    agent.connect(WRONG)
    agent.deliver("other, take 1")
    agent.capture([5])
    assert '"pilot, take 2" is not finished' in agent.alarm()
    assert agent.alarm().endswith("Do not delete that folder.")
    assert delivered_to_the_right_hub(agent) == [2, 3, 4, 5]


def a_take_that_the_agent_never_heard_of_is_held_too(agent):
    meet_the_wrong_hub(agent, None)
    assert "another database" in agent.alarm()
    agent.restart()
    agent.capture([4])
    assert delivered_to_the_right_hub(agent) == [2, 3, 4]
    agent.capture([5])
    assert agent.alarm() == ""


def a_take_on_the_new_database_ends_a_hold_for_no_known_take(agent):
    meet_the_wrong_hub(agent, None)
    agent.capture([4])
    agent.deliver("first, take 1")
    agent.capture([5])
    assert agent.alarm() == ""
    assert delivered_to_the_right_hub(agent) == [2, 3, 4]


def a_hold_ends_but_the_samples_of_a_take_stay(agent):
    meet_the_wrong_hub(agent, "pilot, take 2")
    end_hold(agent, days_ago=400)
    agent.capture([4])
    assert agent.alarm() == ""
    assert delivered_to_the_right_hub(agent) == [2, 3]


def copies_for_no_known_take_are_deleted_after_a_week(agent):
    meet_the_wrong_hub(agent, None)
    for days_ago, copies in ((6, 1), (8, 0)):
        end_hold(agent, days_ago)
        agent.capture([4])
        assert len(list(agent.folder.glob(f"{RIGHT}/*.copy.ticks"))) == copies


def a_hold_outlasts_a_power_cut_that_spoils_its_files(agent):
    meet_the_wrong_hub(agent, "pilot, take 2")
    for name in ("hold-until", "take"):
        (agent.folder / RIGHT / name).write_bytes(bytes(10))
    agent.restart()
    agent.capture([4])
    assert delivered_to_the_right_hub(agent) == [2, 3, 4]


def copies_take_half_of_the_limit_at_most(agent):
    agent.restart(limit=20_000)
    meet_the_wrong_hub(agent, "pilot, take 2")
    for start in range(4, 104, 10):
        agent.capture(range(start, start + 10))
        agent.deliver()
    assert sum(path.stat().st_size for path in agent.folder.glob(f"{RIGHT}/*.copy.*")) < 14_000
    assert "It is full" in agent.alarm()
    kept = delivered_to_the_right_hub(agent)
    assert 10 < len(kept) < 100
    assert kept == list(range(2, 2 + len(kept)))


CASES = [
    a_take_is_held_across_a_restart_and_a_take_on_the_other_hub,
    a_take_that_the_agent_never_heard_of_is_held_too,
    a_take_on_the_new_database_ends_a_hold_for_no_known_take,
    a_hold_ends_but_the_samples_of_a_take_stay,
    copies_for_no_known_take_are_deleted_after_a_week,
    a_hold_outlasts_a_power_cut_that_spoils_its_files,
    copies_take_half_of_the_limit_at_most,
]
