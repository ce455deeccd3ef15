import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is first imported


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, one subfolder a set."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MLCHAIN_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no public data sets here: set MLCHAIN_TEST_DATA to their folder")
    return folder


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return torch.device(request.param)
