"""Apache's own jars, fetched once by Maven into the git-ignored .cache/."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

KAFKA_VERSION = "4.3.1"
CACHE = Path(__file__).resolve().parents[2] / ".cache"

_LOGGING = ("org.slf4j:slf4j-api:2.0.17", "org.slf4j:slf4j-simple:2.0.17")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"


class Unavailable(Exception):
    """Something that the tests need is not on this machine. The message says what to install."""


def kafka_classpath(artifact="kafka_2.13"):
    """The class path of one of Kafka's artifacts, such as `kafka-streams`."""
    return str(fetch_jars(f"org.apache.kafka:{artifact}:{KAFKA_VERSION}", *_LOGGING) / "*")


def fetch_jars(*coordinates):
    """A folder with these group:artifact:version and all that they need. Safe from several processes."""
    if not shutil.which("java"):
        raise Unavailable("install Java 17 or later and Maven (apt install default-jdk-headless maven)")
    digest = hashlib.sha256(" ".join(coordinates).encode()).hexdigest()[:8]
    folder = CACHE / f"{coordinates[0].split(':')[1]}-{digest}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "jars.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _download(coordinates, folder)
    return folder


def _download(coordinates, folder):
    if not shutil.which("mvn"):
        raise Unavailable("install Maven (apt install maven)")
    template = (
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    )
    dependencies = "".join(template.format(*coordinate.split(":")) for coordinate in coordinates)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        Path(scratch, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>streamrank</groupId>"
            f"<artifactId>jars</artifactId><version>0</version><dependencies>{dependencies}</dependencies></project>"
        )
        maven = subprocess.run(["mvn", "-q", "-B", _COPY], cwd=scratch, capture_output=True, text=True)
        if maven.returncode:
            raise Unavailable(f"Maven could not fetch {coordinates[0]}:\n{maven.stdout[-2000:]}")
        # Renamed last, so that a folder that exists is complete.
        Path(scratch, "target", "dependency").rename(folder)
