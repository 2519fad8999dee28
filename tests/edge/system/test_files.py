import os
from pathlib import Path

import pytest

from farwatch.edge.errors import InputError
from farwatch.edge.system.files import read_whole


def test_a_file_is_read_up_to_the_limit_and_refused_past_it(tmp_path):
    (path := tmp_path / "file").write_bytes(b"12345")
    assert read_whole(path, 5) == read_whole(path, 1 << 60) == b"12345"
    for refused, cause in {path: "at most 4 bytes", Path("/dev/zero"): "at most 4", tmp_path: "Is a directory"}.items():
        with pytest.raises(InputError, match=f"{refused}: .*{cause}"):
            read_whole(refused, 4)


def test_a_pipe_is_read_though_it_has_no_size():
    reader, writer = os.pipe()
    with os.fdopen(reader):
        os.write(writer, b"12345")
        os.close(writer)
        assert read_whole(Path(f"/dev/fd/{reader}"), 5) == b"12345"
