"""Which tests a run takes, and in which order. The markers are explained in pyproject.toml."""

import pytest

# A test that uses one of these fixtures, even through another, gets the marker by itself.
MARKED_BY_FIXTURES = {
    "server": {
        "browser",
        "label_studio",
        "open_lab",
        "postgres",
        "processes",
        "published",
        "start_shared_hub",
    },
    "model": {"aligner", "transcriber"},
}


def long(*values, **options):
    """A case of a parametrised test that runs only with --long."""
    return pytest.param(*values, marks=pytest.mark.long, **options)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out tests of servers and models")
    parser.addoption("--long", action="store_true", help="add the tests that take minutes")


def _left_out(config):
    return ["long"] * (not config.option.long) + ["server", "model"] * config.option.quick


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
