"""Generated attacks and benign traffic."""
