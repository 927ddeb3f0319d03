"""This has moved."""

from gitopsmith.base.yaml.scalars import is_ambiguous, is_long_identifier, is_printed_with_exponent

__all__ = ["is_ambiguous", "is_long_identifier", "is_printed_with_exponent"]
