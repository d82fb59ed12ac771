"""A model that was trained elsewhere, with its preparation of the rows, as a model folder."""
