from gitopsmith.analysis.compare.estates import blamed_on

__all__ = ["blamed_on"]
