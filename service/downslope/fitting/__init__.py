"""From a validated request to its reply. The API, the worker and the command line all come through here."""
