"""The `mlchain` command, and what its subcommands share: Hydra, and one message for an error."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, metadata
from typing import Any, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from mlchain.cli.arguments import quote_values, unescape_names
from mlchain.cli.switches import spell_switch
from mlchain.config_folder import CONFIGS
from mlchain.errors import InputError
from mlchain.registry import unknown

COMMANDS = {
    "train": "fit a model, save it and score it",
    "predict": "write a saved model's predictions for a file",
    "evaluate": "score a saved model on a labelled file",
    "compare": "cross-validate models and baselines on the same folds",
    "reproduce": "train linear models and compare them with published figures",
    "export": "write a saved model as an ONNX or torch.export graph",
    "benchmark": "time mlchain against its peers",
}


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print("usage: mlchain COMMAND [key=value ...] [--help]\n")
        print("\n".join(f"  {name:10} {purpose}" for name, purpose in COMMANDS.items()))
    elif command == "--version":
        print("mlchain", metadata.version("mlchain"))
    elif command in COMMANDS:
        run(command, sys.argv[2:])
    else:
        _fail(unknown("command", command, COMMANDS))


def run(command: str, arguments: list[str] | None = None) -> None:
    """Run `mlchain.cli.<command>.run` on `configs/<command>.yaml` and the process's arguments."""
    typed = sys.argv.copy()
    passed: list[str] = []

    @hydra.main(str(CONFIGS), command, version_base="1.3")
    def job(config: DictConfig) -> None:
        sys.argv[:] = typed  # Lightning starts further processes with it
        with _one_message(command):  # here too, or Hydra would add a line of its own
            settings = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            if (state := HydraConfig.get()).mode == RunMode.MULTIRUN:
                print(f"\nJob {state.job.num}:", *_swept(state.overrides.task, passed))
            import_module(f"mlchain.cli.{command}").run(unescape_names(settings))

    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors instead of printing them
    with _one_message(command):
        given = typed[1:] if arguments is None else arguments
        passed += quote_values([spell_switch(command, argument) for argument in given])
        sys.argv[1:] = passed
        job()


def _swept(overrides: list[str], typed: list[str]) -> list[str]:
    """A job's own values of the options that were typed with several."""
    keys = {argument.partition("=")[0] for argument in typed if "," in argument}
    return [one for one in overrides if one not in typed and one.partition("=")[0] in keys]


@contextmanager
def _one_message(command: str) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        _fail(f"Set {error.full_key}=... See --help.")
    except (HydraException, OmegaConfBaseException) as error:
        _fail(_explained(error, command))
    except InputError as error:
        _fail(error)
    except OSError as error:
        path = error.filename2 or error.filename
        _fail(f"Cannot use {path}: {error.strerror}." if path else error)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)


def _explained(error: Exception, command: str) -> object:
    if key := re.match(r"Could not override '(.+?)'", str(error)):
        groups = [
            arg
            for arg in sys.argv[1:]
            if (CONFIGS / arg.replace("=", "/")).with_suffix(".yaml").is_file()
        ]
        with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
            config = hydra.compose(command)
            with suppress(HydraException):  # a chosen group brings options of its own
                config = hydra.compose(command, groups)
        if key[1].startswith("decoder.") and "decoder" not in config:
            return f"Set decoder=NAME as well as {key[1]}."
        known = _keys(OmegaConf.to_container(config))  # its own section is no advice
        return unknown("option", key[1], (k for k in known if not f"{key[1]}.".startswith(f"{k}.")))
    if option := re.search(r"Could not find '(\w+)/(.+)'", str(error)):
        return unknown(option[1], option[2], (p.stem for p in CONFIGS.glob(f"{option[1]}/*.yaml")))
    if "LexerNoViableAlt" in str(error) or "OverrideParse" in type(error).__name__:
        return f"Cannot read the argument {getattr(error, 'override', '')!r}. Write key=value."
    return " ".join(str(error).split("\n\n")[0].split())


def _keys(config: Any, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def _fail(message: object, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
