"""The command line's defaults for Python callers, read without Hydra's global state."""

from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf

from mlchain.config_folder import CONFIGS
from mlchain.registry import unknown
from mlchain.training.recipe import Recipe

_GROUPS = ("encoder", "loss", "decoder", "model", "trainer")


@cache
def _read(name: str) -> DictConfig:
    return DictConfig(OmegaConf.load(CONFIGS / f"{name}.yaml"))


def _plain(name: str) -> Any:
    return OmegaConf.to_container(_read(name))


def _option(group: str, name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """A config's settings, and the options that it selects in other groups."""
    known = [path.stem for path in CONFIGS.glob(f"{group}/*.yaml")]
    if name not in known:
        raise unknown(group, name, known)
    config = _plain(f"{group}/{name}")
    settings: dict[str, Any] = {}
    selected: dict[str, str] = {}
    for entry in config.pop("defaults", []):
        if isinstance(entry, dict):
            selected |= {key.removeprefix("override /"): value for key, value in entry.items()}
        elif entry != "_self_":
            settings, inherited = _option(group, entry)
            selected |= inherited
    return settings | config.get(group, config), selected


def make_recipe(**choices: Any) -> Recipe:
    """The recipe that `mlchain train` would follow, changed by `choices`.

    A group (`model`, `encoder`, `loss`, `decoder`, `trainer`) takes an option's name, and the same
    with `_options` a dict of its settings, as does `optimizer_options`. None keeps the default.

    >>> make_recipe(model="pcc", model_options={"hidden": 16}, l2=1.0).model.arguments["hidden"]
    16
    """
    choices = {key: value for key, value in choices.items() if value is not None}
    base = _plain("train")
    names = {
        k: v for entry in base["defaults"] if isinstance(entry, dict) for k, v in entry.items()
    }
    names |= _option("model", choices.get("model", names["model"]))[1]
    settings = {key: base[key] for key in Recipe.__dataclass_fields__ if key not in _GROUPS}
    settings["optimizer"] |= choices.pop("optimizer_options", {})
    for group in _GROUPS:
        settings[group] = _option(group, choices.pop(group, names[group]))[0]
        settings[group] |= choices.pop(f"{group}_options", {})
    return Recipe.of(settings | choices)
