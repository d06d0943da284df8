"""Pictures and films of fits.

A picture is made in three stages, which `pictures.py` runs in turn:

1. A `Spec` (spec.py) is the kind of picture and its options, checked before any work.
2. A `Scene` (scene.py) holds all that is to be shown, as arrays. build_scene.py makes it from a
   regression and the reply about it.
3. layouts.py puts panels on a matplotlib figure, and rendering.py turns that into bytes.

The panels are in histories.py (along the steps), fit.py (over the data), contour.py and surface.py
(over two parameters), theory.py (eigenvalues and stability) and checks.py (the optimum itself).
`landscape` evaluates the cost over a plane. Only the third stage imports matplotlib.
"""
