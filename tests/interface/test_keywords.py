"""Flat keywords mean the same request as nested fields, through every door."""

import inspect
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import downslope
from downslope.cli import main
from downslope.glm.families import FAMILIES
from downslope.interface.calls import _places
from downslope.schemas.checks import CheckRequest
from downslope.schemas.datasets import Model, TableFields
from downslope.schemas.inference import Inference
from downslope.schemas.requests import CompareRequest, FitRequest, Subject
from downslope.schemas.selection import SelectRequest
from downslope.schemas.tables import ReadOptions
from tests.loss_oracles import outcomes
from tests.servers import environment

X, Y = outcomes("logistic", 80, 3)


def test_flat_keywords_give_the_run_of_the_nested_request(door):
    model = {"loss": "logistic", "l2": 0.05}
    optimizer = {"method": "adam", "learning_rate": 0.1, "beta1": 0.5, "max_steps": 5}
    flat = door.fit(X, Y, **model, **optimizer, l1=None)
    nested = door.fit(X, Y, model=model, optimizer=optimizer)
    mixed = door.fit(X, Y, model={"l2": 0.05}, loss="logistic", optimizer={}, **optimizer)
    assert flat.parameters.tolist() == nested.parameters.tolist() == mixed.parameters.tolist()
    peer = LogisticRegression(C=0.25, tol=1e-12).fit(X, Y)
    assert flat.closed_form.parameters[1:] == pytest.approx(peer.coef_[0], rel=1e-4)


def test_the_other_calls_take_them_too(door):
    race = door.compare(X, Y, optimizers=[{}, {"method": "adam"}], max_steps=2, l2=0.5)
    assert ([run.steps for run in race.runs], race.model.l2) == ([2, 2], 0.5)
    assert len(door.analyze(X, Y, degree=2).parameter_names) == 7
    chosen = door.select(X, Y, candidates=[{}], fit_intercept=False, seed=3)
    assert chosen.candidates[0].parameters == 3
    step = 0.1 * np.append(Y.mean(), Y @ X / len(Y))
    assert door.check(X, Y, trajectory=[0 * step, step], learning_rate=0.1).matches


@pytest.mark.parametrize(
    ("call", "keywords", "code", "words"),
    [
        ("fit", {"l2": 1, "model": {"l2": 1}}, "conflicting_fields", "l2 is given twice"),
        ("fit", {"dataset": {"y": Y}}, "conflicting_fields", "y is given twice"),
        ("compare", {"seed": 1, "optimizers": [{}, {"seed": 2}]}, "conflicting_fields", "seed is"),
        ("fit", {"learnin_rate": 1}, "unknown_field", "Did you mean learning_rate?"),
        ("fit", {"lr": 1}, "unknown_field", "Did you mean learning_rate?"),
        ("analyze", {"max_steps": 1}, "unknown_field", '"max_steps" means nothing'),
        ("fit", {"decimal": "comma"}, "unknown_field", '"decimal" means nothing'),
        ("fit", {"l2": 1, "model": 5}, "invalid_input", "At /model"),
        ("fit", {"dataset": 5}, "invalid_input", "At /dataset"),
    ],
)
def test_a_wrong_keyword_is_named(call, keywords, code, words):
    with pytest.raises(downslope.DownslopeError) as caught:
        getattr(downslope, call)(X, Y, **keywords)
    assert caught.value.code == code
    assert words in caught.value.detail


@pytest.mark.parametrize("owner", [downslope, downslope.Client])
@pytest.mark.parametrize(
    ("call", "schema"),
    [
        ("fit", FitRequest),
        ("compare", CompareRequest),
        ("analyze", Subject),
        ("select", SelectRequest),
        ("check", CheckRequest),
    ],
)
def test_a_signature_shows_the_fields_of_the_schemas(owner, call, schema):
    shown = inspect.signature(getattr(owner, call)).parameters.keys() - {"self", "keywords"}
    assert shown <= _places(schema).keys()
    for part in (schema, Model, TableFields, ReadOptions):
        assert shown >= part.model_fields.keys()
    assert "inference" not in shown or shown >= Inference.model_fields.keys()


def test_the_command_line_takes_every_loss_of_the_schema(tmp_path, capsys):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n1,0\n2,1\n3,0\n5,1\n")
    assert main(["fit", str(path), "--target", "y", "--loss", "cubic"]) == 2
    refusal = capsys.readouterr().err
    for loss in FAMILIES:
        assert loss in refusal
    assert main(["fit", str(path), "--target", "y", "--loss", "poisson", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"]["loss"] == "poisson"


@pytest.mark.parametrize("command", ["--help", "select --help", "predict --help"])
def test_help_loads_no_schema(command):
    line = [sys.executable, "-X", "importtime", "-m", "downslope", *command.split()]
    done = subprocess.run(line, capture_output=True, text=True, check=True, env=environment())
    assert "pydantic" not in done.stderr


def test_a_declared_order_and_a_flag_choose_the_positive_class(door, tmp_path, capsys):
    words = np.where(Y, "b", "a")
    ordered = pd.Series(pd.Categorical(words, ["b", "a"]))
    assert door.fit(X, ordered, loss="logistic").data.classes == ["b", "a"]
    pd.DataFrame({"x": X[:, 0], "y": Y + 1}).to_csv(tmp_path / "a.csv", index=False)
    flags = ["--target", "y", "--loss", "logistic", "--positive-class", "1", "--json"]
    assert main(["fit", str(tmp_path / "a.csv"), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["data"]["classes"] == ["2", "1"]


def test_the_cluster_column_of_a_frame_is_no_feature(door):
    frame = pd.DataFrame({"x": X[:, 0], "firm": np.arange(80) % 8})
    assert door.fit(frame, Y, covariance={"cluster": "firm"}).parameter_names == ["intercept", "x"]
