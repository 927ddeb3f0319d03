"""Go's text/template with the sprig functions that GitOps repos use.

A template gives what Go gives, or raises: TemplateError where Go fails too, and Unsupported
where only Go knows the answer. Nothing is guessed.
"""

from gitopsmith.gotemplate.evaluate import render
from gitopsmith.gotemplate.functions import SPRIG, Function
from gitopsmith.gotemplate.parse import Dialect, parse
from gitopsmith.gotemplate.values import (
    Failure,
    StringMap,
    TemplateError,
    Unsupported,
    decoded,
    show,
)

__all__ = [
    "SPRIG",
    "Dialect",
    "Failure",
    "Function",
    "StringMap",
    "TemplateError",
    "Unsupported",
    "decoded",
    "parse",
    "render",
    "show",
]
