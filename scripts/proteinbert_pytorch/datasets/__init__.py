"""Labels, splits, scores, the benchmarks and the pretraining corpus."""
