"""Self-contained HTML reports, with their tables and figures."""

from analysis.report._write import Report

__all__ = ["Report"]
