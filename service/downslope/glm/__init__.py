"""Generalized linear models: their cost and its exact optimum, in numpy alone.

Row i has the features xᵢ, the target yᵢ and the weight wᵢ. With parameters θ, its linear predictor
is pᵢ = xᵢ·θ, and the cost is

    J(θ) = mean of wᵢ · loss(pᵢ, yᵢ)  +  penalty(θ).

Four objects state that cost: a `Family` (families.py) is the loss, a `Penalty` (penalty.py) the
penalty, a `Matrix` (matrix.py) the features, and `Data` (data.py) the rows. A `Problem`
(problem.py) joins them. It finds the `Optimum` when that is asked for, and gives optimizers an
`Objective` (objective.py). The *gap* of some parameters is their cost less that of the optimum.
"""
