"""Users' tables, data frames and captures as rows: reading, labels, leaks, splitting and balancing."""
