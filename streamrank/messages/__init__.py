"""Events, settings and outputs, each declared once, with their limits and their encoding."""
