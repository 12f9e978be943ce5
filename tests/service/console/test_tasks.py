"""The console on a server that has several tasks."""

import shutil

from playwright.sync_api import expect

from support.console import card, expect_row, expect_scores, visit_row
from support.tasks import ACCOUNT, AT


def test_choice_of_task_scores_the_same_row_or_one_of_the_other_table(
    page, three_tasks, start_server, tmp_path
):
    server = start_server(shutil.copytree(three_tasks, tmp_path / "model")).ready()
    visit_row(page, server, node=ACCOUNT, at=AT)
    expect_scores(page, server, ACCOUNT, models=["history"], task="fraud", at=AT)

    choice = page.get_by_label("Task")
    choice.select_option("spend")
    expect(page.locator("#report-body")).to_contain_text("Scores are r2")
    expect_row(page, ACCOUNT)
    value = server.predict(ACCOUNT, model="history", task="spend", at=AT)["predictions"][0]["value"]
    expect(card(page, "history")).to_contain_text(str(int(value)))
    expect(page.get_by_role("button", name="Try a label")).to_have_count(0)

    choice.select_option("in.use")
    expect(page.locator("#asked .name")).to_contain_text("d")
    expect(card(page, "history").locator(".now")).to_have_count(2)
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator("iframe")).to_have_count(1)
    page.get_by_role("link", name="Console").click()
    expect(choice).to_have_value("in.use")

    page.goto(f"{server.url}/?task=churn")
    expect(page.locator("#page-error")).to_contain_text('no task "churn"')
    expect(choice.get_by_role("option")).to_have_count(3)


def test_server_with_one_task_offers_no_choice(page, server):
    visit_row(page, server, node=ACCOUNT)
    expect(page.get_by_label("Task")).to_be_hidden()
