"""Batched reads and writes. Queries here grow with tables, never with sets or rows."""
