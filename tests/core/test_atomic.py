import os
import stat
import sys

import pytest

from steadyrank.core.atomic import atomic_path


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("before", "during", "after"),
    [(0o600, 0o600, 0o600), (0o400, 0o600, 0o400), (0o664, 0o644, 0o664), (None, 0o644, 0o644)],
)
def test_others_never_see_more_of_a_file_than_of_its_target(tmp_path, before, during, after):
    target, umask = tmp_path / "result.csv", os.umask(0o022)
    try:
        if before:
            target.touch()
            target.chmod(before)
        with atomic_path(target) as temporary:
            temporary.write_text("new")
            assert stat.S_IMODE(temporary.stat().st_mode) == during
    finally:
        os.umask(umask)
    assert (stat.S_IMODE(target.stat().st_mode), target.read_text()) == (after, "new")
    assert list(tmp_path.iterdir()) == [target]
