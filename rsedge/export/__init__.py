"""Turning a float model into an FP16 or INT8 one, and proving that it is still accurate."""

from rsedge.export.calibrating import store_ranges
from rsedge.export.exporter import Export, export_model
from rsedge.export.options import ExportOptions
from rsedge.export.verdict import AccuracyError, Verdict

__all__ = ["AccuracyError", "Export", "ExportOptions", "Verdict", "export_model", "store_ranges"]
