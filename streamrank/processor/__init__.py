"""Folds the log as it grows, publishes what changed, and keeps the requests filled."""
