"""Embeddings and labels to an audit and a scorer. Nothing here knows of images."""

from handful.heads.base import NO_CLASS, Array, Examples, Fit, Head, HeldOut
from handful.heads.grouped import with_groups
from handful.registry import Registry

HEADS: Registry[type[Head]] = Registry(
    "head",
    "handful.heads",
    {
        "calibrated": "handful.heads.calibrated:CalibratedHead",
        "checkpoint": "handful.heads.checkpoint:CheckpointHead",
        "ideal": "handful.heads.ideal:IdealHead",
        "prototype": "handful.heads.prototype:PrototypeHead",
    },
)
DEFAULT_HEAD = "calibrated"

__all__ = ["DEFAULT_HEAD", "HEADS", "NO_CLASS", "Array", "Examples", "Fit", "Head", "HeldOut", "with_groups"]
