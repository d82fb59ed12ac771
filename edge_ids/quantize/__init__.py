"""A float program to the integer program that follows it most closely."""
