"""Folds records into boards, and boards into rankings and requests."""
