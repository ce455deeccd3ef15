import json

import pytest

from mlchain.benchmarks import harness


@pytest.fixture(autouse=True)
def one_call_a_turn(monkeypatch):
    monkeypatch.setattr(harness, "_SECONDS_PER_TURN", 1e-9)


def test_every_kind_of_target_agrees_through_the_module_and_the_estimator(
    mlchain, data_dir, tmp_path
):
    models = ["br", "independent_regression", "multiclass_independent"]
    options = [f"models=[{','.join(models)}]", "interfaces=[module,estimator]", "rows=8", "turns=1"]
    data = [f"data.folder={data_dir}", "data.only=[yeast,wq,thyroid]"]
    assert mlchain("benchmark", "suite=interfaces", *options, *data, "output=t.json").status == 0
    results = json.loads((tmp_path / "t.json").read_text())
    assert {result["job"].split(",")[0] for result in results} == set(models)
    assert all(result["ratio"] > 0 for result in results)


def test_a_wrong_answer_is_not_timed():
    with pytest.raises(AssertionError, match="wrong answer"):
        harness.measure(harness.Job("sum", lambda: 3, lambda ours, _: ours == 4), 1)


def test_a_choice_that_would_time_nothing_is_refused(mlchain):
    for options, message in (
        (["data.only=yeats"], "Did you mean yeast"),
        (["data.only=wq"], "No job"),
        (["models=br"], "suite=interfaces"),
    ):
        assert message in mlchain("benchmark", *options).err
