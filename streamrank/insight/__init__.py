"""Why a ranking is as it is, and how it came to be."""
