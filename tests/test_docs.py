"""Each page's `python` and `sh` blocks run in order, in a folder of sample files.

A `console` block is shown but not run: an install, a benchmark, or a job for other hardware.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mlchain.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def write_samples():
    rng = np.random.default_rng(0)
    topics = {"sport": "the team won the match", "politics": "a vote on the new law"}
    chosen = [rng.permutation(list(topics))[: rng.integers(1, 3)] for _ in range(80)]
    articles = pd.DataFrame(
        {
            "text": [
                f"{' and '.join(map(topics.get, tags))} on day {day}"
                for day, tags in enumerate(chosen)
            ],
            "words": rng.integers(100, 900, 80),
            "tags": ["; ".join(tags) for tags in chosen],
        }
    )
    articles.to_csv("articles.csv", index=False)
    articles[:5].drop(columns="tags").to_csv("new.csv", index=False)
    articles[:5].drop(columns="tags").to_excel("new.xlsx", index=False)
    pets = rng.choice(["dog", "cat", "animal"], 80)
    pd.DataFrame({"weight": rng.normal(size=80), "tags": pets}).to_csv("pets.csv", index=False)
    numbers = rng.normal(size=(80, 6)).cumsum(1)
    pd.DataFrame(numbers, columns=list("abcxyz")).to_csv("rows.csv", index=False)


@every_page
def test_its_examples_run(page, tmp_path, monkeypatch, request):
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    if any(re.search(r"\bdata(\.only)?=(?!file|digits)", code) for _, code in blocks):
        monkeypatch.setenv("MLCHAIN_DATA", str(request.getfixturevalue("data_dir")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    write_samples()
    names = {"__name__": "example"}
    for language, code in blocks:
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            line = re.sub(r"^python scripts/(\w+)\.py", r"mlchain \1", line)
            assert line.startswith("mlchain "), f"{line} belongs in a console block"
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            main()


@every_page
def test_its_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [
        p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text("utf-8")
    ] == []


def test_the_reference_is_current(capsys):
    runpy.run_path(ROOT / "docs/make_api.py", run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/api.md").read_text("utf-8"), "run `make docs`"
