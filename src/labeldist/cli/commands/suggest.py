"""``labeldist suggest``."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from labeldist._base.errors import InputError
from labeldist._base.files import check_output
from labeldist.cli.data_flags import DataFlags, DataPath
from labeldist.cli.printing import note


def suggest(
    model: Path,
    data: DataPath,
    /,
    *,
    count: Annotated[int, Parameter(alias="-n")] = 20,
    annotated: Path | None = None,
    wrong: bool = False,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    seed: int = 0,
    output: Annotated[DataPath | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    flags: DataFlags = DataFlags(),  # noqa: B008
) -> None:
    """List rows to annotate next, or annotations that look wrong.

    Example: labeldist suggest model.ldist pool.csv -n 50 --annotated train.csv --keep id

    Parameters
    ----------
    model
        A file from `labeldist fit`.
    data
        The rows to choose from or, with --wrong, the annotated rows to check.
    count
        How many rows to list.
    annotated
        The table of rows that are annotated already, so that rows unlike them are preferred.
    wrong
        List the annotations that disagree most with what the other rows predict.
    keep
        A column to copy to the output, by name or glob. May repeat.
    seed
        The seed of all random choices.
    output
        A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file. By default, CSV to standard output.
    """
    if wrong and annotated:
        raise InputError("--wrong checks the annotations in DATA itself. Leave out --annotated.")
    if output not in (None, "-"):
        check_output(output, [model, data, annotated, flags.join, flags.label_file])

    from labeldist.io import write_table
    from labeldist.workflow.reading import load_model, spec_of
    from labeldist.workflow.suggesting import rows_to_annotate, rows_to_check

    loaded, options = load_model(model), flags.options()
    if wrong:
        spec = flags.spec(spec_of(loaded))
        rows = rows_to_check(
            loaded, data, spec, options, count=count, keep=keep, seed=seed, tell=note
        )
    else:
        rows = rows_to_annotate(
            loaded, data, options, count=count, annotated=annotated, keep=keep, seed=seed, tell=note
        )
    write_table(rows, output)
