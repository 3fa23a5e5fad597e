"""The scan's first screen, report, workbook and JSON."""
