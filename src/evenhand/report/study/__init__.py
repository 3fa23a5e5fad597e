"""The study's screen, report, workbook and JSON."""
