"""The int8 engine: one FPGA design that runs any integer program, and its compiler."""
