"""Compiled kernels are kept on disk, and never outlive the source that they came from."""

import os
import subprocess
import sys

import pytest

JIT = "from steadyrank.backends.cpu.kernels.jit import inlined, kernel\n"
PACKAGE = {
    "__init__": "",
    "constants": "LIMIT = 1\n",
    "callee": JIT + "from .constants import LIMIT\n@kernel\ndef limit():\n    return LIMIT\n",
    "caller": JIT + "from toy import callee\n@kernel\ndef twice():\n    return 2 * callee.limit()\n",
    "formula": JIT + "@inlined\ndef weight():\n    return 5\n",
    "factory": JIT + "def built_on(formula):\n    return kernel(lambda: formula())\n",
    "unrelated": "",
}
SCRIPT = """
from toy import caller, factory, formula, unrelated
kernels = caller.twice, factory.built_on(formula.weight)
print(*(kernel() for kernel in kernels), sum(len(kernel.stats.cache_hits) for kernel in kernels))
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    return tmp_path / "toy"


def run(package, **environment):
    """The two kernels' results, and how many came from the disk."""
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | environment
    command = [sys.executable, "-B", "-c", SCRIPT]
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [int(word) for word in done.stdout.split()]


def test_only_a_change_that_reaches_a_kernel_compiles_it_again(package):
    assert run(package) == [2, 5, 0]
    (package / "unrelated.py").write_text("OTHER = 0\n")
    assert run(package) == [2, 5, 2]
    (package / "constants.py").write_text("LIMIT = 7\n")
    (package / "formula.py").write_text(PACKAGE["formula"].replace("5", "6"))
    assert run(package) == [14, 6, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder as Linux does")
def test_kernels_run_where_no_cache_can_be_written(package):
    blocked = package / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too
    assert run(package, XDG_CACHE_HOME=str(blocked)) == [2, 5, 0]
    assert not list(package.parent.rglob("*.nbi"))
