import subprocess
import sys

import pytest

CODE = """
import resource, torch
from mlchain import decoders, distributions

torch.manual_seed(0)
dist = distributions.Chain(torch.randn({rows}, {labels}).sub_(2), torch.randn({labels}, {labels}))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
output = decoders.{decoder}(dist)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 - output.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux only")
@pytest.mark.parametrize(
    ("decoder", "rows", "labels"),
    [
        ("JointMode()", 1_000_000, 20),
        ("Beam()", 1_000_000, 10),
        ("MarginalMode(samples=32)", 1_000_000, 14),
        ("FMeasure()", 50_000, 12),
    ],
)
def test_decoding_needs_under_a_gigabyte_beyond_input_and_output(decoder, rows, labels):
    code = CODE.format(decoder=decoder, rows=rows, labels=labels)
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 2**30
