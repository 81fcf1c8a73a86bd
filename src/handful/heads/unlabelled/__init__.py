"""Learns from unlabelled images, for any head."""

from handful.heads.unlabelled.head import UnlabelledHead
from handful.heads.unlabelled.landmarks import MOST_IMAGES
from handful.heads.unlabelled.learning import Finding, UnlabelledReport, learn_unlabelled

__all__ = ["MOST_IMAGES", "Finding", "UnlabelledHead", "UnlabelledReport", "learn_unlabelled"]
