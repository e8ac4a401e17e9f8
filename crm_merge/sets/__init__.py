"""Duplicate sets: their states, their members, and the choices that people store with them."""
