"""A problem's fix and choices are buttons, which apply them and try again."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.browser import PHONE, PROJECTOR, fragment

DOUBTFUL = """day,size,other,y
03/04/2020,"1,234",5,1234
05/06/2020,"2,345",3,2345
07/08/2020,"3,111",8,3111
01/02/2021,"9,001",1,9001
02/02/2021,"4,001",6,4001
"""


def test_a_fix_to_the_model_is_worded_by_the_page_and_applied(tab):
    tab.refusals_expected = True
    dataset = {"x": list(range(2000, 2020)), "y": [year % 7 for year in range(20)]}
    runs = [{"slot": 0, "method": "batch", "learning_rate": "auto", "scaling": "whiten"}]
    tab.open(
        fragment(
            dataset=dataset, runs=runs, model={"degree": 8, "l2": 1e-30, "fit_intercept": True}
        ),
        "error",
    )
    problem = tab.client.post("/v1/compare", json=tab.sent("compare")[-1]).json()
    expect(tab.page.locator(".error")).to_have_text(f"{problem['reason']}Set l2 to 0")
    assert len(tab.press("Set l2 to 0").result()["parameter_names"]) == 9
    assert tab.control("Ridge (l2)").input_value() == "0"
    expect(tab.page.locator(".error")).to_have_count(0)


def choose_file(tab, text):
    tab.refusals_expected = True
    tab.open().page.set_input_files(
        "#file", {"name": "table.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )


def answer(tab, choice, status="ready"):
    with tab.page.expect_request("**/v1/compare"):
        tab.press(choice)
    return tab.settle(status)


def test_each_doubt_about_a_file_is_asked_in_turn_and_the_columns_chosen_are_kept(tab):
    choose_file(tab, DOUBTFUL)
    expect(tab.page.locator(".choices button")).to_have_text(
        ["The day comes first", "The month comes first"]
    )
    expect(tab.page.locator(".choices")).to_be_in_viewport(ratio=0.95)
    expect(tab.page.locator(".error")).not_to_contain_text("date_order")
    tab.page.get_by_role("checkbox", name="other").uncheck()
    answer(tab.settle("error"), "The month comes first", "error")
    result = answer(tab, "A comma marks the decimals").result()
    assert result["parameter_names"] == ["intercept", "day", "size"]
    assert result["closed_form"]["parameters"][1:] == pytest.approx([0, 1000], abs=1e-6)
    stored = tab.client.get(f"/v1/datasets/{tab.sent('compare')[-1]['dataset']['id']}").json()
    assert stored["preview"][0]["day"] == "2020-03-04"
    assert tab.control("Date order").input_value() == "mdy"


@pytest.mark.parametrize(
    ("choice", "slope"), [("The first is meant", 2), ("The second is meant", 4)]
)
def test_a_refused_upload_is_sent_again_with_the_choice_made(tab, choice, slope):
    choose_file(tab, "a,b\n1,2\n2,4\n3,6\n\nc,d\n1,5\n2,9\n3,13\n4,17\n")
    assert answer(tab, choice).result()["closed_form"]["parameters"][1] == pytest.approx(slope)
    expect(tab.page.locator(".error")).to_have_count(0)


def test_without_the_file_an_answer_asks_for_it(tab):
    tab.refusals_expected = True
    dataset = {
        "id": tab.client.post("/v1/datasets", content=DOUBTFUL).json()["id"],
        "target": "y",
        "features": ["day"],
    }
    expect(tab.open(fragment(dataset=dataset), "error").page.locator(".error")).not_to_contain_text(
        "date_order"
    )
    with tab.page.expect_file_chooser():
        tab.press("The month comes first")
    assert tab.upload(DOUBTFUL).result()["parameter_names"] == ["intercept", "day"]


def test_an_answer_shows_among_the_reading_options_and_can_be_taken_back(tab):
    choose_file(tab, "a,b\n1,2\n2,4\n3,6\n\nc,d\n1,5\n2,9\n3,13\n4,17\n")
    expect(answer(tab, "The first is meant").control("Skip rows")).to_have_value("6-")
    with tab.page.expect_request("**/v1/compare"):
        tab.enter("Skip rows", "2, 6-")
    assert tab.result()["data"]["rows_used"] == 2
    with tab.page.expect_request("**/v1/compare"):
        tab.enter("Text columns", "a")
    expect(tab.settle("error").page.locator(".error")).to_contain_text('"a"')


@pytest.mark.parametrize("screen", [PROJECTOR, PHONE], ids=["projector", "phone"])
def test_what_went_wrong_and_its_remedy_are_in_sight(new_tab, screen):
    tab = new_tab(**screen).open("#preset=unstable")
    expect(tab.page.locator(".error")).to_contain_text("stability limit")
    assert tab.sees(".error")
    tab.page.locator(".error button").click()
    assert not any(run["warnings"] and run["cost"] > 1 for run in tab.result()["runs"])

    choose_file(tab, DOUBTFUL)
    expect(tab.page.locator(".error")).to_contain_text("day")
    expect(tab.page.locator("#data-summary")).to_have_text("Not fitted.")
    for place in ("h1", "#export"):
        tab.page.locator(place).scroll_into_view_if_needed()
        assert tab.sees(".error")

    tab.open(
        fragment(runs=[{"slot": 0, "method": "adam", "learning_rate": 0.1, "scaling": "none"}])
    )
    tab.enter("Steps", 10**12)
    assert tab.sees("#job-button")
    tab.press("Cancel").settle("waiting")


def test_on_a_phone_the_charts_leave_the_report_clear(new_tab):
    tab = new_tab(**PHONE).open()
    for part in ("#report h2", "#verdicts li:last-child", "#export h2"):
        tab.page.locator(part).evaluate("it => scrollBy(0, it.getBoundingClientRect().top - 20)")
        assert tab.sees(part)


def test_after_a_refused_file_the_open_table_is_the_one_read_again(tab):
    choose_file(tab, DOUBTFUL)
    expect(tab.page.locator(".error")).to_contain_text("day")
    tab.page.set_input_files("#file", {"name": "empty.csv", "mimeType": "text/csv", "buffer": b""})
    expect(tab.page.locator("#reading summary")).to_contain_text("empty.csv")
    expect(tab.page.get_by_role("button", name="Keep the open table")).to_be_visible()
    answer(tab, "The month comes first", "error")
    expect(tab.page.locator("#reading summary")).to_contain_text("table.csv")
    assert answer(tab, "A comma marks the decimals").result()["data"]["rows_used"] == 5


def test_messages_name_the_controls_and_not_the_fields_of_the_api(tab):
    def says(*phrases):
        for phrase in phrases:
            expect(tab.page.locator("body")).to_contain_text(phrase)
        text = tab.page.locator("body").inner_text().replace('"max_steps"', "")
        text = re.sub("The forms are .*", "", text)  # Those are words that the user types.
        assert not re.findall(r"\w+_\w+|model\.\w+|/v1/|[\^{]", text)

    tab.refusals_expected = True
    rows = "".join(f"{row},{2 * row},{row % 3}\n" for row in range(9))
    tab.open().upload("a,b,y\n" + rows).enter("Steps", 2).settle()
    says("or set “Ridge (l2)”", "than “Steps” allowed")
    tab.enter("Share held out", 0.999)
    says("“Share held out” 0.999 leaves none")
    tab.enter("Share held out", 0).enter("Start", 1)
    says("“Start” has length 1")
    tab.page.get_by_text("How to read the file").click()
    tab.enter("Read as", "a")
    says('“Read as”: "a" cannot be used. Give a column, a colon and a form')
    tab.enter("Read as", "max_steps:number")
    says('no column "max_steps"')

    tab.open(fragment(dataset={"id": "0" * 32, "target": "y"}), "error")
    says("has been deleted")
    with tab.page.expect_file_chooser():
        tab.press("Choose its file")
    assert tab.upload("a,y\n1,2\n2,5\n3,5\n").result()["runs"][0]["steps"] == 50
