"""From votes to ratings and intervals."""
