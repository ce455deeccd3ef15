"""The Triton kernels against the tensor code, on a GPU or else in Triton's interpreter."""

import os
import subprocess
import sys

import pytest
import torch

from mlchain.distributions import Chain

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS = 500 if DEVICE == "cuda" else 6
pytest.importorskip("triton")

from mlchain.distributions import kernels, walk  # noqa: E402


def random_chain(count, scale, shift):
    torch.manual_seed(count)
    logits = (torch.randn(ROWS, count) + shift) * scale
    logits[0, 0], logits[1, -1] = torch.inf, -torch.inf
    return Chain(logits, torch.randn(count, count) * scale)


@pytest.mark.parametrize("count", [1, 7, 16, 53, 300])
@pytest.mark.parametrize("shared", [True, False])
def test_walk(count, shared):
    tree = random_chain(count, 1, -2).tree
    thresholds = torch.rand(1 if shared else ROWS, 3, count).logit()
    found = kernels.walk(*(part.to(DEVICE) for part in (tree.start, tree.steps, thresholds)))
    labels, logits = (part.cpu() for part in found)
    assert torch.equal(labels, (logits > thresholds).float())
    torch.testing.assert_close(
        logits, tree.logits_along(labels.transpose(0, 1)).transpose(0, 1), atol=1e-3, rtol=0
    )
    assert (labels == walk.walk(tree, thresholds)[0]).all(-1).float().mean() > 0.995


@pytest.mark.parametrize(
    ("count", "scale", "shift"), [(1, 1, 0), (7, 0.5, 0), (16, 150, 0), (53, 1, -4), (300, 2, -4)]
)
def test_mode(count, scale, shift):
    chain = random_chain(count, scale, shift)
    found = kernels.mode(chain.tree.start.to(DEVICE), chain.tree.steps.to(DEVICE), 400)
    labels, log_prob, unfinished = (part.cpu() for part in found)
    expected = chain.top_sets(1)
    proven = ~unfinished & (expected.gap == 0)
    assert proven.float().mean() > 0.5
    torch.testing.assert_close(log_prob, chain.log_prob(labels), atol=1e-3, rtol=0)
    torch.testing.assert_close(log_prob[proven], expected.log_prob[proven, 0], atol=1e-3, rtol=0)


def test_rows_that_outlast_the_kernel_are_handed_to_the_tensor_search():
    torch.manual_seed(0)
    logits, weights = torch.randn(ROWS, 16) / 3, torch.randn(16, 16) / 3
    assert kernels.mode(logits.to(DEVICE), weights.triu(1).to(DEVICE), 3)[2].all()
    found = Chain(logits.to(DEVICE), weights.to(DEVICE)).top_sets(1)
    torch.testing.assert_close(found.log_prob.cpu(), Chain(logits, weights).top_sets(1).log_prob)
    assert (found.gap == 0).all()


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from mlchain.distributions import kernels

walk, mode = ["*fp32"] * 5 + ["i32"] * 3, ["*fp32"] * 4 + ["*i1"] + ["i32"] * 2
for kernel, types in ((kernels._walk, walk), (kernels._mode, mode)):
    launch = kernels._launch(159)
    signature = dict(zip(kernel.arg_names, [*types, "constexpr"], strict=True))
    source = ASTSource(kernel, signature, {"block": launch["block"]})
    options = {"num_warps": launch["num_warps"]}
    print(len(triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]) > 0)
"""


def test_the_kernels_compile_for_a_gpu(tmp_path):
    """The interpreter lets through types that the compiler refuses."""
    settings = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", COMPILE], env=settings, capture_output=True)
    assert done.stdout.split() == [b"True", b"True"], done.stderr.decode()
