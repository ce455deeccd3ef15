import sys
from types import SimpleNamespace

import pytest

from mlchain.cli.main import main
from tests.problems import labels_problem


@pytest.fixture
def mlchain(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mlchain", *map(str, arguments)])
        try:
            main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def arff(tmp_path):
    """A file of 120 rows, with features f0 to f4 and then labels a to d."""
    x, y = labels_problem()
    header = ["@relation 'toy: -C -4'"]
    header += [f"@attribute f{column} numeric" for column in range(5)]
    header += [f"@attribute {name} {{0,1}}" for name in "abcd"]
    rows = [
        ",".join([*map(str, a), *(str(int(bit)) for bit in b)]) for a, b in zip(x, y, strict=True)
    ]
    path = tmp_path / "toy.arff"
    path.write_text("\n".join([*header, "@data", *rows]) + "\n")
    return path
