"""Predict how much each label applies, from distributions, votes, rankings or 0/1 labels."""

from labeldist._base.lazy import lazy_exports

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "_base.errors": ["InputError", "TargetError"],
        "auto": ["AutoLDL"],
        "features": ["TableEncoder"],
        "models.dram": ["DRAM"],
        "models.maxent": ["MaxEnt"],
        "store": ["load", "save"],
        "uncertainty": ["Conformal", "certify"],
        "workflow": ["TableModel"],
    },
)
