import pytest

from streamrank.log import opened


@pytest.fixture
async def log(log_url):
    async with opened(log_url, create=True) as log:
        yield log


@pytest.fixture
async def kafka_log(kafka_url):
    async with opened(kafka_url, create=True) as log:
        yield log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"
