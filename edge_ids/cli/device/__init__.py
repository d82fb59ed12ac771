"""The commands that also run on a board, as edge-ids.pyz."""
