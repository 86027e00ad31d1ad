"""The accepted events of a partition. Row numbers never leave this package."""
