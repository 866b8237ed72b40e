import pytest


@pytest.fixture(scope="module")
def hub(tmp_path_factory, postgres, start_shared_hub):
    return start_shared_hub(tmp_path_factory.mktemp("hub"), postgres.new_database())
