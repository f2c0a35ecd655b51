"""Labelled images in the formats that aerial data sets are published in."""

from rsedge.datasets.class_names import SYNONYMS, find_class, match_classes
from rsedge.datasets.dataset import Dataset, Problem, Sample, class_key
from rsedge.datasets.line_formats import NWPU_CLASSES
from rsedge.datasets.loading import inspect_dataset, load_dataset

__all__ = [
    "NWPU_CLASSES",
    "SYNONYMS",
    "Dataset",
    "Problem",
    "Sample",
    "class_key",
    "find_class",
    "inspect_dataset",
    "load_dataset",
    "match_classes",
]
