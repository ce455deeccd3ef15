"""A training run as one self-contained HTML page."""

from mlchain.report.page import write_report

__all__ = ["write_report"]
