"""Simulated judges, and runs that compare strategies before any money is spent."""
