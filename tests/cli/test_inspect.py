import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest

from labeldist.cli import main

rng = np.random.default_rng(0)
N = 30
ORDERS = rng.permuted(np.tile(list("abc"), (N, 1)), axis=1)


def block(prefix, values):
    return {f"{prefix}{name}": column for name, column in zip("123", values.T, strict=False)}


CASES = {
    "--labels 'votes_*' --target counts": block("votes_", rng.poisson(4, (N, 3))),
    "--labels 'p*' --target distribution": block("p", rng.dirichlet([1, 1, 1], N).round(2)),
    "--labels 'q_*' --target ranks": block("q_", ORDERS.argsort(axis=1) + 1),
    "--labels 'tag_*' --target binary": block("tag_", rng.integers(2, size=(N, 3))),
    "--labels order --layout ranking --target ranks": {"order": [">".join(o) for o in ORDERS]},
    "--labels 'rater_*' --layout annotators --target counts": block("rater_", ORDERS),
    "--labels 'choice_*' --layout choices --target ranks": block("choice_", ORDERS[:, :2]),
    "--labels tags --layout tags --target binary": {"tags": [";".join(o[:2]) for o in ORDERS]},
    "--labels answer --layout votes --target counts --item id --annotator worker": {
        "id": np.arange(N) // 3,
        "x": np.arange(N) // 3 % 4 / 7,
        "worker": np.arange(N) % 3,
        "answer": ORDERS[:, 0],
    },
}


@pytest.mark.parametrize("flags", CASES)
def test_the_proposed_command_is_right_and_runs(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": np.random.default_rng(1).normal(size=N)} | CASES[flags])
    frame.to_csv("my $data.csv", index=False)
    assert main(["inspect", "my $data.csv"]) == 0
    command = capsys.readouterr().out.splitlines()[-1]
    assert command == f"labeldist fit 'my $data.csv' {flags} -o model.ldist"
    assert not (tmp_path / "model.ldist").exists()
    assert main([*shlex.split(command)[1:], "--model", "mean", "--folds", "0"]) == 0


def test_agreement_matches_a_hand_calculation(monkeypatch, capsys):
    # Disagreement is 2/6 within items and 18/30 between any two of the six votes.
    monkeypatch.setattr("sys.stdin", io.StringIO("r1,r2\na,a\nb,b\na,b\n"))
    assert main(["inspect", "-", "--labels", "r*", "--target", "counts", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["annotation"]
    assert figures["Krippendorff's alpha"] == pytest.approx(1 - (2 / 6) / (18 / 30))
    assert figures["chance that two votes agree"] == pytest.approx(2 / 3)
    assert (figures["median votes per item"], figures["unanimous items"]) == (2, 2)


def test_a_file_with_no_clear_annotation_is_still_shown_with_its_problems(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("score[joy],\x1b[2Jday\n1.5,01/02/2024\n2.5,03/04/2024\n")
    assert main(["inspect", tmp_path / "t.csv"]) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("score[joy]", "--dates", "--labels COLUMNS"))
    assert "\x1b" not in shown
