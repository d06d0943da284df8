"""The HTTP layer, and the only importer of FastAPI."""
