"""Figures and animations. `pictures` is the way in; it and `build_scene` know of requests, the rest only of arrays."""
