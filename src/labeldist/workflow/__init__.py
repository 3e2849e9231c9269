"""The main job on a table: fit a model, predict, and say how good it is."""

from labeldist._base.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {"catalog": ["build_model"], "table_model": ["TableModel"]}
)
