"""Chips, as data."""

from pytest_npu.config.targets.catalogue import Catalogue
from pytest_npu.config.targets.profile import Capabilities, Profile, Rounding

__all__ = ["Capabilities", "Catalogue", "Profile", "Rounding"]
