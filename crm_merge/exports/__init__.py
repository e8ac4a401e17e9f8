"""Exports of records, sets and merges as CSV files and workbooks. Rows are streamed."""
