"""Run trials here, on local workers or on a Dask cluster, with the same numbers everywhere."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from pickle import PicklingError

import joblib
from threadpoolctl import threadpool_limits

from labeldist._base import progress
from labeldist._base.errors import InputError, check_number
from labeldist.experiment.journal import Journal
from labeldist.experiment.material import Material
from labeldist.experiment.trial import Outcome, Trial

Work = Mapping[str, tuple[Trial, Material]]

# Starting workers costs about this long, so "auto" starts them only for work that outlasts it.
_WORKER_START_SECONDS = 3.0
_MOST_AUTO_WORKERS = 8


def check_jobs(n_jobs: int | str) -> None:
    if n_jobs not in ("auto", -1):
        check_number("n_jobs", n_jobs, 1, whole=True)


def run_all(
    work: Work, journal: Journal, n_jobs: int | str, scheduler: str | None
) -> dict[str, Outcome]:
    """Return the outcome of each trial, running only those that the journal lacks."""
    done = {key: journal.known[key] for key in work if key in journal.known}
    pending = {key: each for key, each in work.items() if key not in done}
    title = f"Fitting ({len(done)} done before)" if done else "Fitting"
    with progress.task(title, len(pending)) as advance:
        for key, outcome in _outcomes(pending, n_jobs, scheduler):
            done[key] = outcome
            journal.add(key, outcome)
            advance()
    return done


def _outcomes(
    work: Work, n_jobs: int | str, scheduler: str | None
) -> Iterator[tuple[str, Outcome]]:
    if scheduler is not None:
        from labeldist._base.cluster import connect

        with connect(scheduler) as client, joblib.parallel_config(backend="dask", client=client):
            yield from _on_workers(work, -1)
        return
    cores = joblib.cpu_count(only_physical_cores=n_jobs == "auto") if n_jobs != 1 else 1
    workers = {"auto": min(cores, _MOST_AUTO_WORKERS), -1: cores}.get(n_jobs) or int(n_jobs)
    left = dict(work)
    if workers == 1 or n_jobs == "auto":
        start = time.monotonic()
        for count, (key, (trial, material)) in enumerate(work.items(), 1):
            yield _run(key, trial, material)
            del left[key]
            elapsed = time.monotonic() - start
            expected = elapsed / count * len(left)
            if workers > 1 and elapsed > 1 and expected > 3 * _WORKER_START_SECONDS:
                break
    if left:
        with joblib.parallel_config(backend="loky", inner_max_num_threads=1):
            yield from _on_workers(left, workers)


def _run(key: str, trial: Trial, material: Material) -> tuple[str, Outcome]:
    # Sums depend on the number of threads, so every fit gets one.
    with threadpool_limits(1):
        return key, trial.run(material)


def _on_workers(work: Work, n_jobs: int) -> Iterator[tuple[str, Outcome]]:
    """A trial that kills its worker takes others down too, so the suspects are rerun alone."""
    left, suspects = dict(work), 0
    while left:
        batch = list(left.items())[:1] if suspects else list(left.items())
        parallel = joblib.Parallel(
            n_jobs, return_as="generator_unordered", batch_size=1, pre_dispatch="2 * n_jobs"
        )
        try:
            for key, outcome in parallel(joblib.delayed(_run)(key, *each) for key, each in batch):
                del left[key]
                yield key, outcome
        except PicklingError as error:
            raise InputError(
                f"A method cannot be sent to the workers: {error} Run with n_jobs=1."
            ) from error
        except Exception as error:
            if not _is_worker_death(error):
                raise
            if len(batch) > 1:
                suspects = 2 * joblib.effective_n_jobs(n_jobs)
                continue
            del left[batch[0][0]]
            yield batch[0][0], Outcome(error="its process died, by a crash or for lack of memory")
        suspects = max(suspects - 1, 0)


def _is_worker_death(error: Exception) -> bool:
    return isinstance(error, BrokenProcessPool) or type(error).__name__ == "KilledWorker"
