import pytest

import graphrec as gr


@pytest.fixture
def read(tmp_path):
    """The rows that a file with this content gives."""

    def read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(gr.read(path, **options).to_frame().itertuples(index=False, name=None))

    return read
