from gitopsmith.cli.terminal import progress, stages

__all__ = ["progress", "stages"]
