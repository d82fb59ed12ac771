"""A compact model as a fixed-point twin, with one adder for each digit of a weight."""
