import downslope
from downslope.fitting import preparation
from tests.oracles import noisy_plane


def test_a_result_is_drawn_and_saved_without_another_pass(tmp_path, monkeypatch):
    result = downslope.fit(*noisy_plane(50, 2))
    monkeypatch.delattr(preparation, "examine")
    result.plot("contour", tmp_path / "bowl.png")
    result.save(tmp_path / "model.json")
    assert (tmp_path / "bowl.png").read_bytes().startswith(b"\x89PNG")
