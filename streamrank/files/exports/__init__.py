"""A log as a file of JSON Lines: its lines, writing it, and replaying it."""
