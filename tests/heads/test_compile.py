"""Every trained head with its usual loss is one graph under `torch.compile`.

The exception is ssvm and sml past 12 labels, where the hinge searches for each row's rival set.
"""

import pytest
import torch

from mlchain.distributions import Factorized
from mlchain.heads import ClassifierChain
from mlchain.losses import Logistic
from mlchain.training.defaults import make_recipe
from tests.heads.test_contract import HEAD_OF, MODELS, QUICK, X, Y
from tests.problems import train


@pytest.mark.parametrize("name", [n for n in MODELS if not HEAD_OF[n].fitted_by_prepare])
def test_no_graph_break(name):
    targets = X[:, :3] ** 2 if HEAD_OF[name].task == "reals" else Y
    predictor = train(X, targets, model=name, validation_fraction=0, **QUICK | {"max_epochs": 1})
    model, loss = predictor.model.train(), make_recipe(model=name).make_loss()
    x, y = torch.tensor(X[:16]).float(), torch.tensor(targets[:16]).float()

    def step(x, y):
        return loss(model(x), y)

    torch.compiler.reset()
    results = []
    for run in step, torch.compile(step, fullgraph=True, backend="eager"):
        torch.manual_seed(0)
        results.append(run(x, y))
    torch.testing.assert_close(*results)


def test_compiled_code_still_refuses_what_it_cannot_do():
    head, loss = ClassifierChain(3, 2), Logistic()
    step = torch.compile(
        lambda y: loss(head(torch.ones(1, 3)), y), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(RuntimeError, match="0, 1 or NaN"):
        step(torch.tensor([[0.0, 2.0]]))
    with pytest.raises(RuntimeError, match="every target observed"):
        step(torch.tensor([[torch.nan, 1.0]]))


def test_independent_labels_take_gaps_when_compiled():
    step = torch.compile(
        lambda z, y: Logistic()(Factorized(z), y), fullgraph=True, backend="aot_eager"
    )
    assert step(torch.zeros(1, 2), torch.tensor([[torch.nan, 1.0]])) == pytest.approx(
        0.6931, abs=1e-4
    )
