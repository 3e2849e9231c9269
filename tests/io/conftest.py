import pytest

from labeldist.io import ReadOptions, TableSpec, load_table


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def load(save):
    """Load a file with this content. Other keywords are fields of the spec."""

    def read(content, name="table.csv", options=None, **roles):
        return load_table(save(content, name), TableSpec(**roles), ReadOptions(**options or {}))

    return read
