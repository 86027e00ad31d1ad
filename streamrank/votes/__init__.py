"""Accepted events as compact append-only columns, and what is derived from them."""
