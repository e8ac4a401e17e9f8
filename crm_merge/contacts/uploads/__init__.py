"""Importing a file that a browser sends: the Import page, and the worker's part."""
