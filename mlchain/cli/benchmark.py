"""Time mlchain against its peers."""

import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import torch

from mlchain import benchmarks
from mlchain.atomic import staged
from mlchain.benchmarks.harness import measure
from mlchain.benchmarks.setup import Setup
from mlchain.data.named import SOURCES
from mlchain.devices import find_device
from mlchain.errors import InputError, check_count
from mlchain.registry import unknown


def run(settings: dict[str, Any]) -> None:
    check_count("turns", settings["turns"])
    check_count("rows", settings["rows"], optional=True)
    modules = [
        import_module(f"mlchain.benchmarks.{m.name}") for m in iter_modules(benchmarks.__path__)
    ]
    suites = {m.__name__.rpartition(".")[2]: m.jobs for m in modules if hasattr(m, "jobs")}
    names = _listed(settings["suite"])
    for name in set(names or ()) - suites.keys():
        raise unknown("suite", name, suites)
    device = find_device(settings["device"])
    setup = Setup(
        settings["data"]["folder"],
        device,
        _listed(settings["data"]["only"]),
        settings["rows"],
        _listed(settings["models"]),
        _listed(settings["interfaces"]),
    )
    for name in set(setup.only or ()) - {*SOURCES, "generated"}:
        raise unknown("data set", name, SOURCES)
    if (setup.models or setup.interfaces) and "interfaces" not in (names or suites):
        raise InputError("models and interfaces are options of suite=interfaces.")
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    results = []
    for name in names or suites:
        for job in suites[name](setup):
            results.append(measure(job, settings["turns"]))
            print(results[-1], flush=True)
    if not results:
        raise InputError("No job of these suites has such data or models. See docs/performance.md.")
    if settings["output"]:
        with staged(Path(settings["output"]).expanduser()) as path:
            path.write_text(json.dumps([asdict(r) | {"ratio": r.ratio} for r in results], indent=2))


def _listed(value: str | list[str] | None) -> list[str] | None:
    return [value] if isinstance(value, str) else value
