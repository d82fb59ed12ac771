"""The graph and the program: what a model computes, free of any framework or target."""
