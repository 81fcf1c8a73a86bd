"""Data sets: from the layouts in which researchers hold them to one memory-mapped form."""

from handful.research.data.catalogue import DATASETS, DatasetSpec
from handful.research.data.prepared import Dataset, Split
from handful.research.data.preparing import open_dataset, prepare_dataset, prepared_datasets

__all__ = ["DATASETS", "Dataset", "DatasetSpec", "Split", "open_dataset", "prepare_dataset", "prepared_datasets"]
