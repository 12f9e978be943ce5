"""The generated pages, in a real browser."""

import io

import numpy as np
import pytest
from matplotlib.image import imread

from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.report import Report

TEXT_COLOURS = """[...document.querySelectorAll("h1, h2, p, th, td, svg text")].map((each) => {
  const style = getComputedStyle(each);
  return (each.closest("svg") ? style.fill : style.color).match(/\\d+/g).slice(0, 3).map(Number);
})"""


def luminance(colours):
    """As WCAG defines it, of red, green and blue from 0 to 1."""
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("fixture", ["trained", "trained_numbers"])
def test_report_and_its_plots_are_legible_in_either_theme(browser, request, fixture, scheme):
    release = ModelFolder.at(request.getfixturevalue(fixture)).release(1)
    with browser.new_page(color_scheme=scheme) as page:
        page.set_content(release.read("report.html").decode())
        shots = [page.screenshot(), page.locator("svg").first.screenshot()]
        text = luminance(np.array(page.evaluate(TEXT_COLOURS)) / 255)
    for shot in shots:
        ground = np.median(luminance(imread(io.BytesIO(shot))[..., :3]))
        assert (ground < 0.1) if scheme == "dark" else (ground > 0.9)
        contrast = (np.maximum(text, ground) + 0.05) / (np.minimum(text, ground) + 0.05)
        assert contrast.min() >= 4.5


def test_report_says_why_its_default_was_chosen(browser, linked):
    release = ModelFolder.at(linked).release(1)
    report = release.report()
    with browser.new_page() as page:
        page.set_content(release.read("report.html").decode())
        opening = page.locator("p").first.inner_text()
    assert opening == f"The default student is {report.default_model}. {report.default_reason}"
    students = [entry.valid for name, entry in report.models.items() if name != "teacher"]
    for valid in (report.models[report.default_model].valid, max(students)):
        assert f"{valid:.1%}" in opening
    older = report.model_dump_json(exclude={"default_reason"})
    assert Report.model_validate_json(older).default_reason is None
