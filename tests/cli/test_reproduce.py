import json

import pytest
from omegaconf import OmegaConf

from mlchain.cli.reproduce import run
from mlchain.config_folder import CONFIGS
from mlchain.data.named import SOURCES
from mlchain.errors import InputError
from mlchain.training.defaults import make_recipe


@pytest.fixture
def settings():
    return OmegaConf.to_container(OmegaConf.load(CONFIGS / "reproduce.yaml"))


def test_every_row_names_a_linear_model_and_known_data(settings):
    for row in settings["rows"].values():
        assert make_recipe(**row["train"]).encoder.type == "Identity"
        assert row["metric"] in settings["tolerance"]
        assert row["published"].keys() <= SOURCES.keys()


def test_published_figures_are_reached(settings, data_dir, capsys):
    settings["only"] = ["br", "lfp", "efp", "lp", "weighted_br", "pairwise_logistic"]
    settings["data"] = {"folder": data_dir, "only": "scene"}
    run(settings)
    assert "6 of 6 figures reached" in capsys.readouterr().out


def test_a_miss_is_shown_and_fails_the_command(settings, data_dir, tmp_path):
    settings |= {"only": ["br", "lfp"], "output": str(tmp_path / "table.json")}
    settings["data"] = {"folder": data_dir, "only": "yeast"}
    settings["rows"]["br"]["published"]["yeast"] = 0.1
    settings["rows"]["lfp"]["published"]["yeast"] = 0.1
    with pytest.raises(SystemExit, match="1"):
        run(settings)
    table = json.loads((tmp_path / "table.json").read_text())
    assert [cell["verdict"] for cell in table] == ["MISSED", "better"]


def test_a_selection_of_nothing_is_refused(settings):
    with pytest.raises(InputError, match="Did you mean efp"):
        run(settings | {"only": "efpp"})
    with pytest.raises(InputError, match="no published figure"):
        run(settings | {"only": "lp", "data": {"folder": None, "only": "yeast"}})
