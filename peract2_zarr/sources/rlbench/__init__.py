"""RLBench and PerAct2 recordings, and those of their forks: paths, demos and frames."""
