import os
import uuid
from contextlib import contextmanager
from pathlib import Path

# Before anything loads numpy: processes with a thread for every core get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from tests.support.broker import Broker, any_broker
from tests.support.jars import Unavailable, kafka_classpath
from tests.support.tools import missing

settings.register_profile(
    "streamrank", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("streamrank")


@contextmanager
def _required():
    try:
        yield
    except Unavailable as error:
        missing(f"no Kafka broker: {error}")


@pytest.fixture(scope="session")
def kafka():
    """The "host:port" of a broker that all tests share."""
    with _required(), any_broker() as address:
        yield address


@pytest.fixture(scope="session")
def kafka_jars():
    """Kafka's class path. A test that starts its own `Broker` asks for this, to be skipped without Java."""
    with _required():
        return kafka_classpath()


@pytest.fixture
def private_broker(kafka_jars):
    """A `Broker` that the test may stop, kill and start."""
    with Broker() as broker:
        yield broker


@pytest.fixture
def kafka_url(kafka):
    return f"kafka://{kafka}/test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=["sqlite", "kafka"])
def log_url(request, tmp_path):
    """Where a log can be created, on each back end."""
    return request.getfixturevalue("kafka_url") if request.param == "kafka" else str(tmp_path / "log.db")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
