import re
from pathlib import Path


def test_the_example_runs(device):
    """Its fence is `py`, so that the test of the whole manual, which needs no GPU, leaves it to this one."""
    page = (Path(__file__).parents[3] / "docs/gpu.md").read_text("utf-8")
    (code,) = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(code.replace('"cuda"', repr(device)), {})
