"""Print docs/api.md from the docstrings. `make docs` runs this."""

import inspect
from collections.abc import Iterator
from typing import Any

import mlchain

INTRODUCTION = """# API reference

Every public name, with its arguments and the start of its docstring. `help()` has the defaults,
shapes, formulas and examples. `B` counts rows, `D` features, and `L` labels or targets."""


def table(title: str, members: dict[str, Any]) -> Iterator[str]:
    yield f"\n## {title}\n\n| Name | What it is |\n|---|---|"
    for name, member in members.items():
        if not inspect.isclass(member) and not inspect.isfunction(member):
            continue
        parameters = [] if name == "InputError" else inspect.signature(member).parameters
        arguments = ", ".join(p for p in parameters if p not in ("self", "args", "kwargs"))
        summary = " ".join((inspect.getdoc(member) or "").split("\n\n")[0].split())
        escaped = summary.replace("|", r"\|").replace("*", r"\*").replace("](", "] (")
        yield f"| `{name}({arguments})` | {escaped} |"


def lines() -> Iterator[str]:
    yield INTRODUCTION
    public = {name: getattr(mlchain, name) for name in mlchain.__all__}
    yield from table("`mlchain`", public)
    methods = vars(mlchain.Predictor).items()
    yield from table("`Predictor`", {k: v for k, v in methods if k[0] != "_" and v.__doc__})
    for module in filter(inspect.ismodule, public.values()):
        if names := getattr(module, "__all__", None):
            yield from table(f"`{module.__name__}`", {n: getattr(module, n) for n in names})


if __name__ == "__main__":
    print(*lines(), sep="\n")
