"""A saved model, as the class that suits its kind."""

import os

from steadyrank.model.model import Model
from steadyrank.model.of_choices import ModelOfChoices
from steadyrank.model.storage import read_parts


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote. Nothing in it is ever run."""
    parts = read_parts(path)
    return (ModelOfChoices if parts.kind == "choices" else Model)(**vars(parts))
