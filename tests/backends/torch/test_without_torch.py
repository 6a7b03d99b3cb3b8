import subprocess
import sys

import numpy as np
import pytest

import steadyrank as sr


def test_torch_is_not_imported_unless_asked_for():
    code = "import sys, numpy, steadyrank as sr; sr.pcp(numpy.eye(3)); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_a_missing_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"\.\[gpu\]"):
        sr.pcp(np.eye(3), device="cuda")
