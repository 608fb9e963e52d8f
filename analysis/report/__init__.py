"""Self-contained HTML reports, with their tables and figures."""

from analysis.report.write import Report

__all__ = ["Report"]
