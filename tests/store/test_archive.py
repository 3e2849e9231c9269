import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import labeldist as ld

rng = np.random.default_rng(0)
X = pd.DataFrame({"size": rng.normal(size=40), "colour": rng.choice(["red", "blue"], 40)})
D = pd.DataFrame(rng.dirichlet([2, 2, 2], 40), columns=["NA", "007", "é"])


@pytest.fixture
def saved(tmp_path):
    ld.save(ld.MaxEnt(alpha=0.1).fit(X[["size"]], D), tmp_path / "model.ldist")
    return tmp_path / "model.ldist"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, contents in members.items():
            archive.writestr(member, contents)


@pytest.mark.parametrize(
    "model",
    [
        ld.MaxEnt(cv=KFold(2), random_state=np.random.default_rng(0)),
        ld.DRAM(basis="rbf", n_basis=5).set_output(transform="pandas"),
        make_pipeline(ld.TableEncoder(), ld.DRAM(alpha=1)),
    ],
)
def test_a_loaded_model_predicts_the_same(model, tmp_path):
    ld.save(model.fit(X, D), tmp_path / "model.ldist")
    predicted = ld.load(tmp_path / "model.ldist").predict(X)
    assert type(predicted) is type(model.predict(X))
    assert_array_equal(predicted, model.predict(X))


def test_what_cannot_be_stored_is_named_and_the_old_file_stays(saved):
    before = saved.read_bytes()
    with pytest.raises(ld.InputError, match="FunctionTransformer"):
        ld.save(make_pipeline(FunctionTransformer(), ld.MaxEnt()).fit(X[["size"]], D), saved)
    with pytest.raises(ld.InputError, match="not fitted"):
        ld.save(ld.DRAM(), saved)
    assert saved.read_bytes() == before


def test_cut_off_damaged_and_foreign_files_get_one_clear_error(saved):
    whole, other_zip = saved.read_bytes(), io.BytesIO()
    np.savez(other_zip, x=np.ones(3))
    flipped = whole.replace(b'"maxent"', b'"maxEnt"')
    for contents in (
        b"",
        whole[:200],
        whole[:-5],
        flipped,
        pickle.dumps([1]),
        other_zip.getvalue(),
    ):
        saved.write_bytes(contents)
        with pytest.raises(ld.InputError, match="not a labeldist model file"):
            ld.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(version=99), "Upgrade labeldist"),
        (lambda manifest: manifest["model"].update(name="os.system"), "does not know"),
        (lambda manifest: manifest["model"]["fitted"].update(__class__=1), "not a fitted attr"),
        (lambda manifest: manifest.update(model=[1, 2]), "damaged"),
    ],
)
def test_a_description_that_is_not_ours_is_refused(saved, change, message):
    def changed(text):
        manifest = json.loads(text)
        change(manifest)
        return json.dumps(manifest)

    rewrite(saved, "manifest.json", changed)
    with pytest.raises(ld.InputError, match=message):
        ld.load(saved)


def test_pickled_overstated_and_inflating_arrays_are_refused(saved):
    pickled, overstated = io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([print], dtype=object))
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(overstated, header)
    cases = {pickled.getvalue(): "allow_pickle", overstated.getvalue(): "shorter than its header"}
    for contents, message in {**cases, bytes(20 << 20): "unpacked"}.items():
        rewrite(saved, "arrays/0.npy", lambda _, contents=contents: contents)
        with pytest.raises(ld.InputError, match=message):
            ld.load(saved)
