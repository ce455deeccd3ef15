import hydra
import pytest
from omegaconf import OmegaConf

from mlchain.config_folder import CONFIGS
from mlchain.training.defaults import make_recipe
from mlchain.training.recipe import Recipe

GROUPS = ("model", "encoder", "loss", "decoder")
CHOICES = [{g: path.stem} for g in GROUPS for path in sorted(CONFIGS.glob(f"{g}/*.yaml"))]
OVERRULED = [{"model": "filter_tree", "loss": "logistic", "decoder": "greedy"}]


@pytest.mark.parametrize("choices", CHOICES + OVERRULED, ids=str)
def test_python_and_the_command_line_share_their_defaults(choices):
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        config = hydra.compose("train", [f"{group}={name}" for group, name in choices.items()])
    settings = OmegaConf.to_container(config)
    expected = Recipe.of({key: settings[key] for key in Recipe.__dataclass_fields__})
    assert make_recipe(**choices) == expected
