import pytest

from tests.support.processes import TOKEN
from tests.unity import rooms
from tests.unity.toolchain import Build, Harness, find_dotnet


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    if (found := find_dotnet()) is None:
        pytest.skip("needs the .NET 8 SDK, which ops/test installs where there is micromamba")
    return Build(*found, tmp_path_factory.mktemp("unity")).everything()


@pytest.fixture
def start_harness(build):
    """Under a locale with a decimal comma and a minus sign of its own, unless told otherwise."""
    started = []

    def start(mode, culture="sv-SE", **settings):
        started.append(Harness(build, mode, culture, **settings))
        return started[-1]

    yield start
    for harness in started:
        harness.kill()


@pytest.fixture
def core(start_harness):
    harness = start_harness("bench")
    harness.begin(name="x")
    return harness


@pytest.fixture
def play(start_harness, tmp_path):
    def start(url, scenes=rooms.scenes, culture="sv-SE", refuses=False, **settings):
        # Nothing listens there, so whatever used a proxy would fail.
        proxies = dict.fromkeys(("http_proxy", "all_proxy"), "http://127.0.0.1:1") | {
            "no_proxy": ""
        }
        app = start_harness("player", culture, **proxies)
        bridge = rooms.bridge({"hub": url, "token": TOKEN} | settings)
        app.start(data=str(tmp_path), scenes=scenes(bridge), refuses=refuses)
        return app

    return start
