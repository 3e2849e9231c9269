import numpy as np
from numpy.testing import assert_array_equal

import labeldist as ld

DATA = ld.datasets.generate(200, 10, 2, shape="nonlinear", concentration=20, random_state=1)


def test_the_count_is_the_best_after_calibration():
    losses = {
        k: ld.NeighborsLDL(n_neighbors=k).fit(DATA.X, DATA.y).held_out_kl_ for k in (3, 8, 20, 50)
    }
    chosen = ld.NeighborsLDL().fit(DATA.X, DATA.y).n_neighbors_
    assert chosen == min(losses, key=losses.get)
    assert chosen > ld.NeighborsLDL(calibrate=False).fit(DATA.X, DATA.y).n_neighbors_


def test_a_second_fit_searches_the_new_rows():
    model = ld.NeighborsLDL().fit(DATA.X, DATA.y)
    model.predict(DATA.X)
    X, y = np.flipud(DATA.X[:100]), np.flipud(DATA.y[:100])
    assert_array_equal(model.fit(X, y).predict(X), ld.NeighborsLDL().fit(X, y).predict(X))
