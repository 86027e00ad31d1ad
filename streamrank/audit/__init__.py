"""Replays the log against what was published or saved."""
