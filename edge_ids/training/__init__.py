"""Architectures, training, distillation and baselines."""
