import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labeldist import datasets, published
from labeldist.cli import main
from labeldist.targets import to_binary, to_ranks

DATA = datasets.generate(60, 2, 3)
LABELS = ["y_a", "y_b", "y_c"]


def table(folder, y, **columns):
    frame = pd.DataFrame(DATA.X, columns=["p", "q"]).assign(**columns)
    frame[LABELS] = y
    frame.to_csv(folder / "data.csv", index=False)
    return ["enhance", str(folder / "data.csv"), "--labels", "y_*"]


def test_writes_the_methods_shares_beside_the_kept_columns(tmp_path):
    marks, names = to_binary(DATA.truth), [f"{i:03}" for i in range(60)]
    command = table(tmp_path, marks, name=names)
    options = ["--target", "binary", "--method", "GLLE", "--set", "ridge=1", "--ignore", "name"]
    assert main([*command, *options, "--keep", "name", "-o", str(tmp_path / "out.csv")]) == 0
    written = pd.read_csv(tmp_path / "out.csv", dtype={"name": str})
    assert list(written["name"]) == names
    expected = published.get("GLLE", target="binary", ridge=1).fit_transform(DATA.X, marks)
    assert_allclose(written[LABELS], expected, atol=1e-6)


def test_rankings_keep_their_order_by_default(tmp_path, capsys):
    ranks = to_ranks(DATA.truth)
    assert main([*table(tmp_path, ranks), "--target", "ranks", "--set", "alpha=0.01"]) == 0
    printed = capsys.readouterr()
    assert_array_equal(to_ranks(pd.read_csv(io.StringIO(printed.out)).to_numpy()), ranks)
    assert "with DRAM" in printed.err


def test_gaps_in_the_features_and_rows_without_labels_get_a_row_each(tmp_path, capsys):
    marks = to_binary(DATA.truth)
    marks[4] = 0
    gappy = np.where(np.arange(60) % 7, DATA.X[:, 0], np.nan)
    assert main([*table(tmp_path, marks, p=gappy, kind=["u", "v"] * 30), "--target", "binary"]) == 0
    printed = capsys.readouterr()
    assert_allclose(pd.read_csv(io.StringIO(printed.out)).sum(axis=1), np.ones(60))
    assert "features alone: 1" in printed.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--target ranks or --target binary"),
        (["--method", "SA-BFGS"], "no enhancer called"),
        (["--method", "LEVI", "--set", "prio=1"], "Did you mean 'prior'"),
    ],
)
def test_a_mistake_exits_with_its_cause(tmp_path, capsys, options, message):
    assert main([*table(tmp_path, DATA.truth), *options]) == 2
    assert message in capsys.readouterr().err
