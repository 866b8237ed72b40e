"""The supervisor with real child processes."""

import os
import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest

from deixis_agents.cli import supervisor
from deixis_agents.cli.supervisor import Supervisor, spawn
from tests.support.processes import until

WAITS_FOR_ITS_SUPERVISOR = """
import threading
from deixis_agents.cli.supervisor import stop_with_supervisor
stop_with_supervisor((stopping := threading.Event()).set)
stopping.wait()
"""


def python(code):
    return spawn([sys.executable, "-c", code], os.environ)


def test_a_child_stops_when_its_supervisors_pipe_closes():
    with python(WAITS_FOR_ITS_SUPERVISOR) as child:
        child.stdin.close()
        assert child.wait(30) == 0


def test_on_windows_the_pipe_is_only_peeked_at(monkeypatch):
    """A thread that is blocked in a read would keep NumPy from loading there."""
    peeks, stopped = [], threading.Event()

    def peek(handle):
        peeks.append(handle)
        if len(peeks) == 3:
            raise BrokenPipeError

    monkeypatch.setitem(sys.modules, "_winapi", SimpleNamespace(PeekNamedPipe=peek))
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(get_osfhandle=lambda fd: fd + 40))
    monkeypatch.setattr(supervisor, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setenv("DEIXIS_UNTIL_STDIN_CLOSES", "1")
    supervisor.stop_with_supervisor(stopped.set)
    assert stopped.wait(30)
    assert peeks == [40] * 3


def test_a_child_that_fails_at_once_is_not_restarted_at_once(caplog):
    parent = Supervisor()
    parent.keep_running("The child", partial(python, "exit(3)"))
    until(lambda: caplog.messages)
    parent.stop()
    assert caplog.messages == ["The child has ended with status 3. Starting it again in 10 s."]
    with pytest.raises(SystemExit):
        parent.run_once(partial(python, ""))


def test_a_child_that_does_not_stop_is_killed(monkeypatch, tmp_path):
    monkeypatch.setattr(supervisor, "_STOP_S", 0.1)
    parent, ready = Supervisor(), tmp_path / "ready"
    command = ["sh", "-c", 'trap "" TERM; touch "$0"; sleep 60', str(ready)]
    child = parent.run_once(partial(spawn, command, os.environ))
    until(ready.exists)
    parent.stop()
    assert child.wait(30) == -9
