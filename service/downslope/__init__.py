"""Gradient descent on linear least squares, with its history and its distance from the closed form."""
