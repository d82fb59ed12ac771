from edge_ids.runtime.fpga import RESULT, read_results, threshold_word

__all__ = ["RESULT", "read_results", "threshold_word"]
