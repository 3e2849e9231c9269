"""``labeldist reproduce``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from labeldist._base.values import parse_value
from labeldist.cli.results import OutputFlags


def reproduce(
    paper: str,
    /,
    *,
    data: Path | None = None,
    repeats: int | None = None,
    components: str | None = None,
    seed: int | None = None,
    jobs: Annotated[int | None, Parameter(alias=("-j", "--n-jobs"))] = None,
    scheduler: str | None = None,
    outputs: OutputFlags = OutputFlags(),  # noqa: B008
) -> None:
    """Regenerate a paper's tables and figures.

    If a run is interrupted, the same command resumes it. -o page.html has the figures too.

    Parameters
    ----------
    paper
        lu-jia-2022 or wang-geng-2019.
    data
        A folder with the paper's data sets as .mat files. Without one, they are downloaded.
    repeats
        The number of random splits. By default 10, as in Lu and Jia's paper.
    components
        The values of K to sweep, with commas between, or none. By default, 1 to 6.
    seed
        The seed of the splits.
    jobs
        The number of worker processes. By default, up to 8 once the work proves long.
    scheduler
        The address of a Dask scheduler to run on.
    """
    outputs.check([])

    from labeldist import experiment

    counts: Any = None if components is None else map(parse_value, components.split(","))
    results = experiment.reproduce(
        paper,
        data,
        repeats=repeats,
        components=None if counts is None else [count for count in counts if count is not None],
        seed=seed,
        n_jobs="auto" if jobs is None else jobs,
        scheduler=scheduler,
        resume=True,
    )
    outputs.deliver(results)
