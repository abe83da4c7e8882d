import pytest

from jsparse.io import load


@pytest.fixture
def loading(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / "file", **options)

    return read
