"""Go's text/template with the sprig functions that GitOps repos use.

A template gives what Go gives, or raises: TemplateError where Go fails too, and Unsupported
where only Go knows the answer. Nothing is guessed.
"""

from gitopsmith.kube.gotemplate.evaluate import render
from gitopsmith.kube.gotemplate.parse import Dialect, parse
from gitopsmith.kube.gotemplate.values import Failure, TemplateError, Unsupported, decoded

__all__ = ["Dialect", "Failure", "TemplateError", "Unsupported", "decoded", "parse", "render"]
