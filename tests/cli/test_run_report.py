from pathlib import Path

from mlchain.cli.history import History

TOY = ("train", "data=file", "data.train=toy.arff", "output_dir=run")


def test_a_run_writes_its_report_unless_told_not_to(mlchain, arff):
    done = mlchain(*TOY)
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "Did modelling dependence help?" in page
    assert "Learning curves" in page
    table = done.out.split("Scores on")[1]
    assert max(map(len, table.splitlines())) <= 120
    assert table.count("log_loss") == 1
    assert mlchain(*TOY, "l2=1", "report=false", "overwrite=true").status == 0
    assert not Path("run/report.html").exists()  # it described the earlier model


def test_without_test_rows_the_report_has_the_curves(mlchain, arff):
    assert mlchain(*TOY, "l2=1", "data.test_fraction=0").status == 0
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert page.count("<h2>") == page.count("<h2>Learning curves") == 1


def test_another_file_of_that_name_is_kept(mlchain, arff):
    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    assert "overwrite=true" in mlchain(*TOY, "l2=1").err
    assert mlchain(*TOY, "l2=1", "report=false").status == 0
    assert Path("run/report.html").read_text() == "mine"


def test_unseen_labels_and_classes_and_one_test_row(mlchain):
    Path("a.csv").write_text("x,tags,u,v\n" + "1,cat,p,q\n2,cat; dog,r,s\n" * 5)
    Path("b.csv").write_text("x,tags,u,v\n1,cat; fish,new,s\n")
    files = (*TOY, "data.train=a.csv", "data.test=b.csv", "l2=1", "overwrite=true")
    assert mlchain(*files, "data.labels=tags").status == 0
    assert mlchain(*files, "data.labels=[u,v]", "model=multiclass_chain").status == 0
    assert "u is a new class, not p" in Path("run/report.html").read_text(encoding="utf-8")


def test_curves_survive_an_interruption(tmp_path):
    path = tmp_path / "history"
    for epoch in 1, 2:
        History(path).log_metrics({"stage": 1, "epoch": epoch})
    path.write_text(path.read_text() + '\n{"sta')
    for epoch in 2, 3:
        History(path).log_metrics({"stage": 1, "epoch": epoch})
    assert [record["epoch"] for record in History(path).records()] == [1, 2, 3]
