import pytest
import torch

from mlchain.fast_ops import running_sum_, sort_rows_, wide_product


@pytest.mark.parametrize("rows", [3, 512, 513])
def test_wide_product_and_its_gradient(rows):
    torch.manual_seed(0)
    x, weights = torch.randn(rows, 70, requires_grad=True), torch.randn(300, 70, requires_grad=True)
    results = [wide_product(x, weights), x @ weights.T]
    gradients = [torch.autograd.grad(result.square().mean(), (x, weights)) for result in results]
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("columns", [3, 2000])
def test_sorts_and_sums(columns, device):
    values = torch.randn(5, columns, device=device)
    torch.testing.assert_close(running_sum_(values.clone()), values.cumsum(0))
    assert torch.equal(sort_rows_(values.clone()), values.sort(-1).values)
