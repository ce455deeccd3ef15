"""Every label model with every label loss either trains or is refused before training."""

import pytest
import torch

from mlchain.config_folder import CONFIGS
from mlchain.errors import InputError
from mlchain.training.defaults import make_recipe
from mlchain.training.stages import Stages
from tests.heads.test_contract import LABEL_MODELS
from tests.problems import labels_problem, train

LOSSES = sorted({p.stem for p in CONFIGS.glob("loss/*.yaml")} - {"absolute", "pinball", "squared"})
X, Y = labels_problem(rows=16, labels=3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", LABEL_MODELS)
def test_a_pair_trains_or_is_refused(model, loss):
    stages, options = Stages(), {"dropped": 0.1} if loss == "noisy" else {}
    settings = {"loss_options": options, "l2": 1.0, "validation_fraction": 0}
    try:
        predictor = train(X, Y, stages, max_epochs=1, model=model, loss=loss, **settings)
    except InputError:
        assert stages.count == 0
        assert make_recipe(model=model).loss != make_recipe(model=model, loss=loss).loss
    else:
        assert all(torch.isfinite(weights).all() for weights in predictor.model.parameters())
        assert predictor.predict(X).shape == Y.shape


def test_a_powerset_refuses_a_hinge_and_names_its_own_loss():
    with pytest.raises(InputError, match="loss=cost_sensitive"):
        train(X, Y, model="lp", loss="hinge")
