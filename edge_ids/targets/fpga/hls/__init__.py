"""hls4ml projects: writing them, choosing their precision, and estimating their size."""
