"""The default head: a small network, trained once, that audits examples and rejects unknowns for any encoder."""

from handful.heads.calibrated.head import CalibratedHead

__all__ = ["CalibratedHead"]
