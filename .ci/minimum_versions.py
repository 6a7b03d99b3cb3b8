"""Print pip constraints that pin each requirement in pyproject.toml to the lowest version that it allows."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if floor := re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
    elif requirement in project["dependencies"]:
        raise SystemExit(f"the dependency {requirement} declares no lowest version")
