"""Fit and predict with any of PyLDL's methods, several to a process, each under a CPU-time cap.

Arrays: ``X``, ``y`` and, for learners, ``X_test``. Without ``X_test`` the methods are enhancers.
Settings: ``methods`` (class names), ``cap`` (seconds), ``params`` (constructor arguments by name).
Results: ``NAME/shares`` and ``NAME/seconds``, or ``NAME/failure``.
"""

import contextlib
import inspect
import signal
import time
import warnings

import exchange
import numpy as np
import pyldl.algorithms


class OutOfTime(BaseException):
    """Not an Exception, so that the peer cannot swallow it."""


@contextlib.contextmanager
def capped(seconds):
    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds, 0.5)  # again, if compiled code drops it
    start = time.process_time()
    try:
        yield
    except SystemError:  # how compiled code passes on the alarm
        if time.process_time() - start < 0.9 * seconds:
            raise
        raise OutOfTime from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def run(method, params, X, y, X_test, **fit_arguments):
    model = method(random_state=0, **params)
    if "mask" in inspect.signature(model.fit).parameters or method.__name__ == "IncomLDL":
        y, fit_arguments["mask"] = np.nan_to_num(y), np.isnan(y)
    if X_test is None:
        return model.fit_transform(X, y, **fit_arguments)
    model.fit(X, y, **fit_arguments)
    return getattr(model, "predict_proba", model.predict)(X_test)


def warm_up(method, params, X, y, X_test):
    """Keep imports and compilation out of the timed run."""
    brief = {"epochs": 1} if hasattr(method, "train_step") else {}
    if hasattr(method, "_run_iteration"):
        brief = {"max_iterations": 2}
    few = np.ascontiguousarray(X[:60, :4])
    with contextlib.suppress(Exception, OutOfTime), capped(40):
        run(method, params, few, y[:60].copy(), None if X_test is None else few, **brief)


def main():
    warnings.simplefilter("ignore")
    arrays, settings = exchange.receive()
    X, y, X_test = arrays["X"], arrays["y"], arrays.get("X_test")
    results = {}
    for name in settings["methods"]:
        given = settings.get("params", {}).get(name, {})
        params = {key: np.array(v) if isinstance(v, list) else v for key, v in given.items()}
        try:
            method = getattr(pyldl.algorithms, name)
            warm_up(method, params, X, y, X_test)
            with capped(settings["cap"]):
                start = time.process_time()
                shares = run(method, params, X.copy(), y.copy(), X_test)
                results[f"{name}/seconds"] = time.process_time() - start
            results[f"{name}/shares"] = np.asarray(shares, dtype=float)
        except OutOfTime:
            results[f"{name}/failure"] = f"> {settings['cap']:g} s"
        except Exception as error:
            results[f"{name}/failure"] = f"fails: {type(error).__name__}"
    exchange.send(**results)


main()
