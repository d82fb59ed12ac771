"""Users' own models, made into graphs and model folders."""
