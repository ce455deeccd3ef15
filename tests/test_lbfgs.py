import torch

from mlchain.lbfgs import ColumnLBFGS


def minimise(objective, start, columns, weight_decay=0.0, steps=200):
    point = start.clone().requires_grad_()
    optimizer = ColumnLBFGS([{"params": [point], "weight_decay": weight_decay}], columns, 1e-14)

    def closure():
        values = objective(point)
        values.sum().backward()
        return values.detach()

    for _ in range(steps):
        optimizer.step(closure)
        if optimizer.converged:
            return point.detach()
    raise AssertionError("it did not converge")


def test_columns_of_very_different_scales_each_reach_their_ridge_solution():
    torch.manual_seed(0)
    x, y = torch.randn(30, 6).double(), torch.randn(30, 3).double()
    scales = torch.tensor([1e-2, 1, 1e4]).double()
    found = minimise(
        lambda w: scales * (x @ w - y).square().sum(0) / 2, x.new_zeros(6, 3), 3, 2.0, 40
    )
    for column, scale in enumerate(scales):
        expected = torch.linalg.solve(x.T @ x + 2 / scale * torch.eye(6), x.T @ y[:, column])
        torch.testing.assert_close(found[:, column], expected, atol=1e-5, rtol=0)


def test_it_follows_a_curved_valley():
    def rosenbrock(p):
        return ((1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2)[None]

    found = minimise(rosenbrock, torch.tensor([-1.2, 1.0]).double(), 1)
    torch.testing.assert_close(found, torch.ones(2).double(), atol=1e-4, rtol=0)


def test_it_steps_back_from_where_the_objective_is_undefined():
    found = minimise(lambda p: 50 * p - p.log(), torch.tensor([0.5]).double(), 1)
    torch.testing.assert_close(found, torch.tensor([0.02]).double(), atol=1e-6, rtol=0)
