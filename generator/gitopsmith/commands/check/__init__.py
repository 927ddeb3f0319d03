"""Render a spec, and find what the chart, the API server or the company would ignore or refuse."""
