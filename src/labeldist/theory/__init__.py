"""The theorems of Wang & Geng 2019 and Lu & Jia 2022, corrected, and annotation planning."""

from labeldist._base.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "noise": ["estimate_noise_floor", "noise_floor"],
    },
)
