"""An upload is never lost: not to another reading of its file, to an example, or to a reload."""

from playwright.sync_api import expect

from tests.web.test_fixes import answer, choose_file

TABLE = "a;b;c\n1;2,5;4\n2;4,5;1\n3;6,5;7\n4;8,0;2\n5;9,5;3\n"


def stored(tab):
    return f"/v1/datasets/{tab.settle().sent('compare')[-1]['dataset']['id']}"


def test_reading_a_file_again_keeps_the_settings_and_the_table_behind_older_links(tab, new_tab):
    tab.open().upload(TABLE).enter("Steps", 17).control("Column to predict").select_option("b")
    before, link = tab.result(), tab.copied("Copy link")
    tab.page.get_by_text("How to read the file").click()
    for label, value, rows, target in (("Skip rows", 3, 4, "b"), ("Header row", 2, 3, "2,5")):
        with tab.page.expect_request("**/v1/compare"):
            tab.enter(label, value)
        result = tab.result()
        assert (
            result["data"]["rows_used"],
            result["data"]["target"],
            result["runs"][0]["steps"],
        ) == (rows, target, 17)
    expect(tab.page.locator("#shelf li span")).to_have_text(["table.csv", "table.csv, skip rows 3"])
    assert new_tab().open(link.removeprefix(tab.url)).result() == before


def test_a_table_that_was_left_can_be_opened_again_or_deleted(tab):
    result, path = tab.open().upload(TABLE).enter("Steps", 17).result(), stored(tab)
    expect(tab.press("Ravine").settle().page.locator("#reading")).to_be_hidden()
    assert tab.press("Open table.csv").result() == result
    expect(tab.page.locator("#reading")).to_be_visible()
    tab.press("Ravine").settle().page.reload()
    expect(tab.settle().press("Delete table.csv").page.locator("#shelf")).to_be_hidden()
    assert tab.client.get(path).status_code == 404


def test_a_file_edited_on_disk_is_asked_for_again(tab, tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text(TABLE)
    tab.refusals_expected = True
    with tab.open().page.expect_request("**/v1/compare"):
        tab.page.set_input_files("#file", path)
    tab.settle().enter("Steps", 17).settle().page.get_by_text("How to read the file").click()
    path.write_text(TABLE + "6;12,5;8\n")
    expect(tab.enter("Header row", 1).page.locator(".error")).to_contain_text(
        "notes.csv has been changed"
    )
    with tab.page.expect_file_chooser():
        tab.press("Choose it again")
    result = tab.upload(path.read_text()).result()
    assert (result["data"]["rows_used"], result["runs"][0]["steps"]) == (6, 17)


def test_a_column_left_out_for_its_gaps_is_not_ticked(tab):
    rows = (
        f"{row % 9},{row * row % 7},{row if row % 4 == 0 else ''},{row * 5 % 11}"
        for row in range(40)
    )
    tab.open().upload("\n".join(["width,height,sparse,y", *rows]))
    boxes = {name: tab.page.get_by_role("checkbox", name=name) for name in ("height", "sparse")}
    expect(boxes["sparse"]).not_to_be_checked()
    expect(tab.page.locator("#table")).to_contain_text("missing in 30 of 40 rows")
    boxes["height"].uncheck()
    assert (tab.result()["parameter_names"], tab.result()["data"]["rows_used"]) == (
        ["intercept", "width"],
        40,
    )
    boxes["sparse"].check()
    assert tab.result()["data"]["rows_used"] == 10


def test_the_same_upload_is_stored_once(tab):
    path = stored(tab.open().upload(TABLE))
    assert stored(tab.open().upload(TABLE)) == path
    tab.page.get_by_text("How to read the file").click()
    for rows in (3, ""):
        with tab.page.expect_request("**/v1/compare"):
            tab.control("Skip rows").press("ControlOrMeta+a")
            tab.control("Skip rows").press("Backspace")
            tab.page.keyboard.type(f"{rows}\n")
        tab.settle()
    assert stored(tab) == path
    assert stored(tab.upload(TABLE.replace("7", "8"))) != path

    tab.refusals_expected = True
    tab.client.delete(path)
    assert tab.client.get(stored(tab.upload(TABLE))).status_code == 200


def test_an_answer_about_a_code_lasts_until_it_is_taken_back(tab):
    rows = [f"{20 + row},{row % 7},{row * 5 % 11}" for row in range(37)] + ["-9999,3,4"] * 3
    choose_file(tab, "\n".join(["age,b,y", *rows]))
    assert answer(tab, "It marks a missing value").result()["data"]["rows_used"] == 37
    tab.control("Column to predict").select_option("b")
    assert tab.result()["data"]["rows_used"] == 37
    tab.page.get_by_text("How to read the file").click()
    with tab.page.expect_request("**/v1/compare"):
        tab.enter("Skip rows", 2)
    link = tab.settle().copied("Copy link").removeprefix(tab.url)
    assert tab.open(link).result()["data"]["rows_used"] == 36
    expect(tab.page.locator("#table")).to_contain_text("Read as missing: age:-9999")
    tab.press("Ask again").settle("error")
    link = answer(tab, "It is a real value").copied("Copy link").removeprefix(tab.url)
    assert tab.open(link).result()["data"]["rows_used"] == 39
