from importlib.util import find_spec

import pytest
from backends.torch.devices import DEVICES, strictly

collect_ignore = (
    [] if find_spec("torch") else ["test_array.py", "test_calls.py", "test_manual.py", "test_residence.py"]
)


@pytest.fixture(params=DEVICES)
def device(request):
    with strictly():
        yield request.param
