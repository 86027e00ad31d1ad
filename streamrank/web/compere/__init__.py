"""compere's HTTP API, on one board."""
