"""The audit's first screen, report, workbook and JSON."""
