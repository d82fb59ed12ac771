"""Running a design on this machine."""
