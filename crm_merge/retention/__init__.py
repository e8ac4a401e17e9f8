"""Removing people's data from our tables, on request or when it expires."""
