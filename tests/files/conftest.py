import pytest

from steadyrank.files import read


@pytest.fixture
def read_text(tmp_path):
    def run(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return run
