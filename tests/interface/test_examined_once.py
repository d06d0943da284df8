import downslope
from downslope.glm import problem as problems
from tests.oracles import noisy_plane


def test_a_result_is_drawn_and_saved_without_another_pass(tmp_path, monkeypatch):
    result = downslope.fit(*noisy_plane(50, 2))
    monkeypatch.delattr(problems, "factorize")
    result.plot("contour", tmp_path / "bowl.png")
    result.save(tmp_path / "model.json")
    assert (tmp_path / "bowl.png").read_bytes().startswith(b"\x89PNG")
