import numpy as np
import pytest

from tests.loss_oracles import outcomes
from tests.oracles import Objective, assert_close, noisy_plane

torch = pytest.importorskip(
    "torch", reason="torch is one of the optional peers, which `make bench` installs"
)

NAMESAKES = {
    "minibatch": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.5}),
    "nesterov": ("SGD", {"momentum": 0.5, "nesterov": True}),
    "adagrad": ("Adagrad", {}),
    "rmsprop": ("RMSprop", {}),
    "adadelta": ("Adadelta", {}),
    "adam": ("Adam", {}),
    "adamax": ("Adamax", {}),
    "nadam": ("NAdam", {}),
    "amsgrad": ("Adam", {"amsgrad": True}),
}
X, Y = noisy_plane(203, 6)


LOSSES = {
    "squared": lambda p, y: torch.nn.functional.mse_loss(p, y) / 2,
    "logistic": torch.nn.functional.binary_cross_entropy_with_logits,
    "poisson": torch.nn.functional.poisson_nll_loss,
    "huber": torch.nn.functional.huber_loss,
}


def torch_path(method, rate, batches, loss="squared", y=Y, **settings):
    torch.set_default_dtype(torch.float64)  # NAdam keeps a running product in the default type.
    matrix, target = torch.tensor(Objective(X, Y).matrix), torch.tensor(y)
    theta = torch.zeros(matrix.shape[1], requires_grad=True)
    name, defaults = NAMESAKES[method]
    optimizer = getattr(torch.optim, name)([theta], lr=rate, **defaults | settings)
    path = [theta.tolist()]
    for rows in batches:
        optimizer.zero_grad()
        LOSSES[loss](matrix[rows] @ theta, target[rows]).backward()
        optimizer.step()
        path.append(theta.tolist())
    return path


def our_history(fit, **optimizer):
    return fit(dataset={"x": X, "y": Y}, optimizer=optimizer, history={"include": ["rows"]})[
        "history"
    ]


@pytest.mark.parametrize("method", NAMESAKES)
@pytest.mark.parametrize("batch_size", [1, 16, 203])
def test_trajectories_equal_the_namesakes(fit, method, batch_size):
    steps = 150 if batch_size == 203 and method in ("rmsprop", "nadam") else 400
    history = our_history(
        fit, method=method, learning_rate=0.01, batch_size=batch_size, max_steps=steps
    )
    assert_close(history["parameters"], torch_path(method, 0.01, history["rows"][:-1]))


@pytest.mark.parametrize("method", ["batch", "sgd"])
def test_batch_and_sgd_equal_torch_sgd(fit, method):
    history = our_history(fit, method=method, learning_rate=0.01, max_steps=900)
    assert_close(history["parameters"], torch_path("minibatch", 0.01, history["rows"][:-1]))


@pytest.mark.parametrize(
    ("method", "ours", "theirs"),
    [
        ("rmsprop", {"rho": 0.9, "epsilon": 1e-3}, {"alpha": 0.9, "eps": 1e-3}),
        ("adadelta", {"rho": 0.5, "epsilon": 1e-3}, {"rho": 0.5, "eps": 1e-3}),
        (
            "adamax",
            {"beta1": 0.5, "beta2": 0.9, "epsilon": 1e-3},
            {"betas": (0.5, 0.9), "eps": 1e-3},
        ),
        (
            "amsgrad",
            {"beta1": 0.5, "beta2": 0.9, "epsilon": 1e-3},
            {"betas": (0.5, 0.9), "eps": 1e-3},
        ),
        (
            "nadam",
            {"beta1": 0.5, "momentum_decay": 0.1},
            {"betas": (0.5, 0.999), "momentum_decay": 0.1},
        ),
    ],
)
def test_settings_mean_what_they_do_in_torch(fit, method, ours, theirs):
    order = np.random.default_rng(0).integers(0, 203, 1600)
    history = our_history(
        fit, method=method, learning_rate=0.01, batch_size=8, row_order=order, **ours
    )
    assert_close(history["parameters"], torch_path(method, 0.01, order.reshape(-1, 8), **theirs))


@pytest.mark.parametrize("method", NAMESAKES)
@pytest.mark.parametrize("batch_size", [16, 203])
@pytest.mark.parametrize(
    "model", [{"loss": "logistic"}, {"loss": "poisson"}, {"loss": "huber", "huber_delta": 1}]
)
def test_trajectories_equal_torchs_under_every_loss(fit, method, batch_size, model):
    y = outcomes(model["loss"], 203, 6)[1]
    optimizer = {
        "method": method,
        "learning_rate": 0.005,
        "batch_size": batch_size,
        "max_steps": 40,
    }
    history = fit(
        dataset={"x": X, "y": y}, model=model, optimizer=optimizer, history={"include": ["rows"]}
    )["history"]
    assert_close(
        history["parameters"], torch_path(method, 0.005, history["rows"][:-1], model["loss"], y)
    )
