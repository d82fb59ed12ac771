"""The name and version that every stored file carries."""

TOOL = "edge-ids"
VERSION = "0.1.0"
