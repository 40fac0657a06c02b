"""Chips, as data."""

from pytest_npu.targets.catalogue import Catalogue
from pytest_npu.targets.profile import Facts, Profile, Rounding

__all__ = ["Catalogue", "Facts", "Profile", "Rounding"]
