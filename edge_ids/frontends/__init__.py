"""Reading a framework's model into a graph, and running it as the CPU reference."""
