from gitopsmith.cli.options import ignore_option, ignored_rules

__all__ = ["ignore_option", "ignored_rules"]
