"""From a spec to an estate: layers, references and the checks across services."""
