from gitopsmith.analysis.compare.estates import DeploymentPair, deployment_pairs

__all__ = ["DeploymentPair", "deployment_pairs"]
