"""Observations in, estimates out. `settings.MODELS` lists the models, which are modules."""
