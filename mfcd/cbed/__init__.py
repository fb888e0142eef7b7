"""Acquisition strategies for CBED's loop (Tigas et al., 2022), and a converter from DiBS particles.

Neither package is imported: their objects are read through their attributes.
"""

from mfcd.cbed.convert import from_dibs
from mfcd.cbed.strategies import CBEDStrategy, GreedyCBEDStrategy, SoftCBEDStrategy

__all__ = ["CBEDStrategy", "GreedyCBEDStrategy", "SoftCBEDStrategy", "from_dibs"]
