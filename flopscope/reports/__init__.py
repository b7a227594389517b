"""Renderings of a summary. Nothing here imports a backend."""
