"""Figures and animations. `pictures` is the way in; it and `staging` know of requests, and the rest only of arrays."""
