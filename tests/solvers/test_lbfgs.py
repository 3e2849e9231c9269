import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from labeldist.solvers.lbfgs import LBFGS


def valley(x):
    return rosen(x), rosen_der(x)


def test_it_follows_rosenbrocks_valley_and_admits_running_out_of_steps():
    solution = LBFGS(tol=1e-12).minimize(valley, np.array([-1.2, 1.0]))
    assert solution.converged
    assert_allclose(solution.parameters, 1, atol=1e-5)
    assert not LBFGS(max_iter=3).minimize(valley, np.array([-1.2, 1.0])).converged


def test_an_exact_preconditioner_solves_a_quadratic_in_one_step():
    scales = np.logspace(0, 8, 30)
    solution = LBFGS().minimize(
        lambda x: (scales @ x**2 / 2, scales * x), np.ones(30), lambda gradient: gradient / scales
    )
    assert solution.n_iter == 1
    assert_allclose(solution.parameters, 0, atol=1e-12)
