import pytest

from tests.files.reading import read_path


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes as a file, and reads it."""

    def read(content, name="votes.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_path(path, **options)

    return read
