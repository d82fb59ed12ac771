"""FPGA bundles: the stream shell, its cores, and the tools that check and build them."""
