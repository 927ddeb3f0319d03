from gitopsmith.analysis.compare.estates import deployment_pairs

__all__ = ["deployment_pairs"]
