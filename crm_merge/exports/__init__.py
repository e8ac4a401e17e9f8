"""Records, sets and merges as CSV files and workbooks, written as they are read."""
