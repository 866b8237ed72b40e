"""Which tests a run takes, and how its processes divide them. pyproject.toml has the markers."""

import pytest
from xdist.scheduler import LoadFileScheduling

# A test that uses one of these fixtures, even through another, gets the marker by itself.
MARKED_BY_FIXTURES = {
    "server": {
        *("browser", "label_studio", "open_lab", "postgres", "processes", "published"),
        *("start_shared_hub", "endpoint", "unity", "build"),
    },
    "model": {"aligner", "transcriber"},
}
# All files of these share a fixture that takes seconds to make.
SHARING_FOLDERS = ("tests/server/datasets/releases/", "tests/unity/")


def long(*values, **options):
    """A case of a parametrised test that runs only with --long."""
    return pytest.param(*values, marks=pytest.mark.long, **options)


# For a slow test in which the database matters little.
postgres_first = pytest.mark.parametrize(
    "database_url", ["postgres", long("sqlite")], indirect=True
)
sqlite_first = pytest.mark.parametrize("database_url", ["sqlite", long("postgres")], indirect=True)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests of servers and models")
    parser.addoption("--long", action="store_true", help="add the tests that take minutes")


def _left_out(config):
    wants_long = config.option.long or config.option.markexpr == "long"
    return ["long"] * (not wants_long) + ["server", "model"] * config.option.quick


def pytest_report_header(config):
    return f"markers left out: {', '.join(_left_out(config)) or 'none'}"


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the markers.
def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        fixtures = set(item.fixturenames)
        # `database_url` asks for the server only once it runs.
        if hasattr(item, "callspec"):
            fixtures.add(item.callspec.params.get("database_url"))
        for marker, causes in MARKED_BY_FIXTURES.items():
            if causes & fixtures:
                item.add_marker(marker)
        (dropped if any(map(item.get_closest_marker, _left_out(config))) else kept).append(item)
    config.hook.pytest_deselected(items=dropped)
    # Files with servers take longest. Started last, one would run on while the other cores idle.
    slow_files = {item.path for item in kept if item.get_closest_marker("server")}
    items[:] = sorted(kept, key=lambda item: item.path not in slow_files)


class _SharingFixtures(LoadFileScheduling):
    """A file stays in one process, so that its tests share a hub, a browser or a session."""

    def _split_scope(self, nodeid):
        whole = (folder for folder in SHARING_FOLDERS if nodeid.startswith(folder))
        return next(whole, super()._split_scope(nodeid))


def pytest_xdist_make_scheduler(config, log):
    return _SharingFixtures(config, log)
