"""A read-only install, used by someone without a home folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import crownmap

LOOP = """
from crownmap.base.compiled import compiled

@compiled(nogil=True)
def double(number):
    return 2 * number

print(double(21))
"""


def run(folder, home):
    (folder / "loop.py").write_text(LOOP)
    (folder / "__pycache__").touch()  # a file in a folder's way stops even the superuser
    own = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    own |= {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    return subprocess.run([sys.executable, folder / "loop.py"], env=own, capture_output=True, text=True, check=True)


def test_loops_run_where_nothing_can_be_written(tmp_path):
    assert run(tmp_path, tmp_path / "__pycache__").stdout == "42\n"


def test_they_are_kept_in_the_users_cache_if_there_is_one(tmp_path):
    run(tmp_path, tmp_path / "home")
    assert list(tmp_path.glob("home/**/*.nbc"))


def test_no_loop_is_compiled_another_way():
    sources = Path(crownmap.__file__).parent.rglob("*.py")
    assert [file.name for file in sources if re.search(r"cache ?= ?True", file.read_text())] == ["compiled.py"]
