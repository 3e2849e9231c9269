"""The main job on a table: fit a model, predict, and say how good it is."""

from labeldist._base.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "catalog": ["build_model"],
        "evaluation": ["Evaluation", "evaluate"],
        "fitting": ["fit_file"],
        "prediction": ["predict_file"],
        "reading": ["load_model", "read_for", "spec_of"],
        "table_model": ["TableModel"],
    },
)
