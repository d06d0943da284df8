"""A problem's fix and choices are buttons, which apply them and try again."""

from playwright.sync_api import expect

from tests.web.browser import fragment


def test_a_fix_to_the_model_is_worded_by_the_page_and_applied(tab):
    tab.refusals_expected = True
    dataset = {"x": list(range(2000, 2020)), "y": [year % 7 for year in range(20)]}
    runs = [{"slot": 0, "method": "batch", "learning_rate": "auto", "scaling": "whiten"}]
    tab.open(fragment(dataset=dataset, runs=runs, model={"degree": 8, "l2": 1e-30, "fit_intercept": True}), "error")
    problem = tab.client.post("/v1/compare", json=tab.sent("compare")[-1]).json()
    expect(tab.page.locator('[data-pointer="/model/l2"] .error')).to_have_text(f"{problem['reason']}Set l2 to 0")
    assert len(tab.press("Set l2 to 0").result()["parameter_names"]) == 9
    assert tab.control("Ridge (l2)").input_value() == "0"
    expect(tab.page.locator(".error")).to_have_count(0)
