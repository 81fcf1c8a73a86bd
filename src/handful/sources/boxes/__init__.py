"""The annotation files of other tools to boxes in the upright frame."""

from handful.sources.boxes.finding import read_boxes

__all__ = ["read_boxes"]
