"""Records, sets and merges as CSV files, written as they are read."""
