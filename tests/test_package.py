import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_core_loads_torch_alone():
    code = (
        "import sys; from mlchain import decoders, distributions, encoders, heads, losses;"
        "print(*{'lightning', 'hydra', 'torchmetrics', 'pandas', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_every_folder_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [*ROOT.glob("mlchain/**/*.py"), *ROOT.glob("configs/**/*.yaml")]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    assert {name.replace("mlchain.configs", "configs") for name in listed} == folders


def test_installed_from_a_git_url_it_trains_outside_the_checkout(tmp_path):
    """pip builds a wheel from the clone, and installs that."""
    source, target = tmp_path / "source", tmp_path / "site"
    for folder in "mlchain", "configs":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", str(source)]
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy the package"]:
        subprocess.run([*git, *step], check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [*install, "--no-index", "--target", target, f"git+{source.as_uri()}"], check=True
    )
    shutil.rmtree(source)

    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}, "text": True}
    code = "from mlchain.config_folder import CONFIGS; print(CONFIGS)"
    assert subprocess.check_output([sys.executable, "-c", code], **place).startswith(str(target))
    subprocess.run([target / "bin/mlchain", "train", "l2=1", "output_dir=run"], check=True, **place)
    assert (tmp_path / "run/metrics.json").is_file()
