"""Metrics, result records and text tables."""
