"""Compare methods under one protocol, and regenerate published tables."""

from labeldist._base.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "candidates": ["Candidate"],
        "comparing": ["compare"],
        "comparison": ["Comparison"],
        "papers": ["reproduce"],
    },
)
