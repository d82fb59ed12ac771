"""Measuring a model folder or a bundle, on the host or on a board."""
