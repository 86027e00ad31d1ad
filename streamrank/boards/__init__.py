"""One board: what its events imply, and what it has asked."""
