"""A program as a TFLite file."""
