"""Old names, until their importers have moved."""

from gitopsmith.resolve.files import BUILT_IN_API, KNOWN_HOOKS, hooks_in, text_field

__all__ = ["BUILT_IN_API", "KNOWN_HOOKS", "hooks_in", "text_field"]
