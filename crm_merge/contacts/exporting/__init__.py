"""Exports for sending changes back to the system that contacts were imported from."""
