from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import labeldist as ld
from labeldist import io, workflow
from labeldist.workflow import fitting, reading, streaming

SPEC = io.TableSpec(labels=["v*"], target="counts")


@pytest.fixture
def sorted_file(tmp_path, monkeypatch):
    """A file whose last rows alone show one category and the gaps, read 250 rows at a time."""
    for module in (fitting, reading):
        monkeypatch.setattr(module, "load_chunks", partial(io.load_chunks, rows=250))
    monkeypatch.setattr(streaming, "_SAMPLE_ROWS", 300)
    data = ld.datasets.generate(1000, 2, 3, target="counts")
    table = pd.DataFrame(np.c_[data.X, data.y], columns=["a", "b", "v1", "v2", "v3"])
    table["shop"] = np.repeat(["north", "south"], [800, 200])
    table.loc[800:, "v1"] += 5
    table.loc[900:, "a"] = np.nan
    table.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def fitted(path, name="maxent", **how):
    model = ld.TableModel(model=name, settings={"alpha": 1e-3}, vote_weight="votes")
    assert workflow.fit_file(model, path, SPEC, **how).n_rows == 1000
    return model


def test_a_fit_in_chunks_matches_the_fit_in_memory(sorted_file, tmp_path):
    table = pd.read_csv(sorted_file)
    whole, chunked = fitted(sorted_file), fitted(sorted_file, stream=True, output=tmp_path / "m")
    assert_allclose(chunked.predict(table), whole.predict(table), atol=2e-3)
    assert (chunked.n_rows_, chunked.validation_.n_rows) == (1000, 300)
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]
    last = table[-3:]
    assert chunked.overlap(last, chunked.annotations(last))


def test_prediction_comes_in_chunks_and_in_order(sorted_file):
    model = fitted(sorted_file)
    chunks = list(workflow.predict_file(model, sorted_file))
    assert list(map(len, chunks)) == [250] * 4
    assert_allclose(pd.concat(chunks), model.predict(pd.read_csv(sorted_file)))
