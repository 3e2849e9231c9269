"""The default model, and what any model can say about features and rows."""

from labeldist._base.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "inference": ["effects"],
        "model": ["AutoLDL"],
        "review": ["suggest", "suspects"],
        "swaps": ["importance"],
    },
)
