"""Mistaken keys and grids: each problem has its code, and its fix gives what was meant."""

import pytest

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 10]}
NAMED = {
    "dataset": {
        "x": [[1, 0], [2, 1], [3, 5], [4, 2]],
        "y": LINE["y"],
        "feature_names": ["area", "age"],
    }
}


def laid_over(body, fix):
    if not isinstance(fix, dict):
        return fix
    body = body if isinstance(body, dict) else {}
    return {
        key: laid_over(body.get(key), value) if key in fix else value
        for key, value in (body | fix).items()
        if fix.get(key, 0) is not None
    }


def refused(client, path, body):
    response = client.post(path, json=body)
    assert response.status_code == 422, response.text
    return response.json()


def followed(client, path, body, code):
    problem = refused(client, path, body)
    assert problem["code"] == code
    assert problem["detail"].startswith(problem["reason"] + " ")
    fixed = laid_over(body, problem["fix"])
    client.post(path, json=fixed).raise_for_status()
    return fixed


@pytest.mark.parametrize(
    ("path", "given", "meant"),
    [
        ("fit", {"optimiser": {"max_steps": 3}}, {"optimizer": {"max_steps": 3}}),
        ("fit", {"dataset": {"X": [1, 2], "Y": [3, 4], "y": [3, 4]}}, None),
        ("fit", {"dataset": {"X": [1, 2], "y": [3, 4]}}, {"dataset": {"x": [1, 2], "y": [3, 4]}}),
        (
            "fit",
            {"optimizer": {"lr": 0.1, "iterations": 3}},
            {"optimizer": {"learning_rate": 0.1, "max_steps": 3}},
        ),
        ("jobs", {"model": {"degre": 2}}, {"model": {"degree": 2}}),
        (
            "compare",
            {"optimizers": [{"seed": 1}, {"method": "adam", "beta_1": 0.5}] + [{"lr": 0.01}] * 8},
            {
                "optimizers": [{"seed": 1}, {"method": "adam", "beta1": 0.5}]
                + [{"learning_rate": 0.01}] * 8
            },
        ),
        ("fit", {"optimizer": {"method": "adam", "beta": 0.5}}, None),
        ("fit", {"optimizer": {"method": "rmsprop", "alpha": 0.99}}, None),
        ("fit", {"optimizer": {"method": "nadam", "lr_decay": 0.1}}, None),
        ("fit", {"optimizer": {"lr": 0.1, "learning_rate": 0.2}}, None),
        ("fit", {"optimizer": {"lr": "fast"}}, None),
        ("fit", {"optimizer": {"lr": 10**30}}, None),
        ("fit", {"optimizers": [{}]}, None),
        ("fit", {"dataset": {"X": list(range(50_000)), "y": list(range(50_000))}}, None),
    ],
)
def test_a_mistyped_key_has_a_fix_only_where_the_guess_is_clear(client, path, given, meant):
    body = {"dataset": LINE} | given
    if meant:
        assert followed(client, f"/v1/{path}", body, "unknown_field") == {"dataset": LINE} | meant
    else:
        problem = refused(client, f"/v1/{path}", body)
        assert (problem["code"], problem.get("fix")) == ("unknown_field", None)


@pytest.mark.parametrize(
    ("given", "change"),
    [
        ({"method": "sgd", "batch_size": 2}, {"method": "minibatch"}),
        ({"batch_size": 2}, {"method": "minibatch"}),
        ({"method": "sgd", "momentum": 0.5}, {"method": "momentum", "batch_size": 1}),
        ({"method": "sgd", "batch_size": 2, "momentum": 0.5}, {"method": "momentum"}),
        ({"method": "minibatch", "momentum": 0.5}, {"method": "momentum", "batch_size": 64}),
        ({"momentum": 0.5}, {"method": "momentum"}),
    ],
)
def test_plain_descent_with_momentum_or_batches_is_sent_to_its_method(client, given, change):
    body = {"dataset": LINE, "optimizer": given | {"max_steps": 5}}
    assert f"Use method {change['method']}" in refused(client, "/v1/fit", body)["detail"]
    assert (
        followed(client, "/v1/fit", body, "field_of_other_method")["optimizer"]
        == body["optimizer"] | change
    )


def test_another_foreign_field_lists_the_methods_that_take_it(client):
    problem = refused(
        client, "/v1/fit", {"dataset": LINE, "optimizer": {"method": "nadam", "momentum": 0.9}}
    )
    assert (problem["code"], problem.get("fix")) == ("field_of_other_method", None)
    assert "momentum, nesterov" in problem["detail"]


@pytest.mark.parametrize(
    ("fields", "code", "meant"),
    [
        ({"parameters": ["areas", 0]}, "unknown_parameter", {"parameters": ["area", 0]}),
        ({"ranges": [[0, 1], [3, -3]]}, "wrong_ranges", {"ranges": [[0, 1], [-3, 3]]}),
        ({"ranges": [[0, 1]]}, "wrong_ranges", {}),
        ({"ranges": [[0, 1], [-1e308, 1e308]]}, "overflow", {}),
    ],
)
def test_a_wrong_grid_is_mended(client, fields, code, meant):
    assert followed(client, "/v1/landscape", NAMED | fields, code) == NAMED | meant


def test_past_a_limit_the_fix_is_the_most_that_fits_or_a_job(serve):
    client = serve(max_response_numbers=200, max_direct_work=100, embedded_worker=False)
    for field, fields in (
        ("resolution", {"sample": 3}),
        ("sample", {"resolution": 3, "sample": 90}),
    ):
        body = followed(
            client, "/v1/landscape", {"dataset": {"synthetic": {}}} | fields, "past_limit"
        )
        refused(client, "/v1/landscape", body | {field: body[field] + 1})

    body = {"dataset": {"synthetic": {"features": 2}}}
    problem = refused(client, "/v1/fit", body)
    assert (problem["code"], problem["fix"]) == ("needs_job", {"endpoint": "/v1/jobs"})
    assert client.post(problem["fix"]["endpoint"], json=body).status_code == 202


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("runs=3", "unknown_run"),
        ("parameters=areas", "unknown_parameter"),
        ("parameters=area,1", "repeated_parameter"),
        ("parameters=0,1,2", "past_limit"),
    ],
)
def test_a_wrong_plot_option_has_a_code_and_no_change_to_the_body(client, query, code):
    problem = refused(client, f"/v1/plots/contour?{query}", NAMED)
    assert (problem["code"], problem.get("fix")) == (code, None)


@pytest.mark.parametrize(
    ("body", "meant", "words"),
    [
        (LINE, {"dataset": LINE}, 'Put "x", "y" under "dataset".'),
        (
            LINE | {"l2": 0.5, "method": "adam", "optimizer": {"max_steps": 3}},
            {
                "dataset": LINE,
                "model": {"l2": 0.5},
                "optimizer": {"method": "adam", "max_steps": 3},
            },
            'under "dataset".',
        ),
        ({"dataset": LINE, "level": 0.5}, {"dataset": LINE, "inference": {"level": 0.5}}, "under"),
    ],
)
def test_a_field_beside_its_part_is_moved_into_it(client, body, meant, words):
    problem = client.post("/v1/fit", json=body).json()
    assert problem["code"] == "unknown_field"
    assert words in problem["detail"]
    assert laid_over(body, problem["fix"]) == meant
    assert client.post("/v1/fit", json=meant).is_success


def test_a_field_that_its_part_already_has_is_not_moved_over_it(client):
    problem = client.post("/v1/fit", json={"dataset": LINE, "y": [0, 0, 0, 0]}).json()
    assert 'under "dataset"' in problem["detail"]
    assert "fix" not in problem


def test_a_query_parameter_of_the_wrong_form_gets_a_sentence(client):
    upload = client.post("/v1/datasets?read_as=a:what", content=b"a,b\n1,2\n").json()
    assert "such as shipped:serial" in upload["detail"]
