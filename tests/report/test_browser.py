"""The page and its figures in real Chromium."""

import re
from pathlib import Path

import pytest
from report import made_up

from cohortium.demos import DEMOS

FAULTS = Path(__file__).with_name("faults.js").read_text(encoding="utf-8")
REPORTS = [*made_up.ALL, *DEMOS]
# Pixels across. Paper is A4 less the margins.
MEDIA = {
    "desktop": ("screen", 1280),
    "tablet": ("screen", 620),
    "phone": ("screen", 360),
    "paper": ("print", 672),
}
PAPER_HEIGHT, LEAST_PIXELS = 990, 9
IMAGES = """async (isPhone) => Promise.all([...document.images].map(async (image) => {
    const wanted = isPhone ? image.previousElementSibling.srcset : image.src;
    while (image.currentSrc !== wanted || !image.complete) await new Promise(requestAnimationFrame);
    return { address: wanted, width: image.width, height: image.height, alt: image.alt.slice(0, 60) };
}))"""
# A page cannot look inside an image, so each is put inline at the size at which it was shown.
FAULTS_OF_DRAWINGS = """([images, least]) => images.flatMap(({ address, width, height, alt }) => {
    const bytes = Uint8Array.from(atob(address.split(",")[1]), (letter) => letter.charCodeAt(0));
    document.body.innerHTML = new TextDecoder().decode(bytes);
    document.querySelector("svg").style = `width: ${width}px; height: ${height}px`;
    return (FAULTS)(least).map((fault) => `${alt}: ${fault}`);
})""".replace("FAULTS", FAULTS)


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


def use(tab, medium):
    media, width = MEDIA[medium]
    tab.emulate_media(media=media)
    tab.set_viewport_size({"width": width, "height": 900})


def show(tab, folder, medium):
    use(tab, medium)
    tab.goto((folder / "report.html").as_uri())


@pytest.mark.parametrize("name", REPORTS)
def test_the_report_is_offline_quiet_and_legible_in_every_medium(browser, tab, folder_of, name, tmp_path):
    alone = tmp_path / "report.html"
    alone.write_bytes((folder_of(name) / "report.html").read_bytes())
    events, faults = [], {}
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: events.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.goto(alone.as_uri())
        assert page.locator("script, [onerror], [href]:not([href^='data:'], [href^='#'])").count() == 0
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for medium in MEDIA if name in made_up.ALL else ("phone", "paper"):
            use(page, medium)
            images = page.evaluate(IMAGES, medium == "phone")
            faults[medium] = page.evaluate(FAULTS, LEAST_PIXELS)
            if medium in ("phone", "paper"):
                faults[medium] += tab.evaluate(FAULTS_OF_DRAWINGS, [images, LEAST_PIXELS])
            assert images
            assert medium != "paper" or max(image["height"] for image in images) < PAPER_HEIGHT
    assert events == [alone.as_uri()]
    assert {medium: found for medium, found in faults.items() if found} == {}


def test_the_check_sees_each_kind_of_fault(tab):
    tab.set_content(
        '<svg width="200" height="100"><text x="10" y="30">one</text><text x="15" y="32">two</text>'
        '<text x="190" y="60">three</text><text x="10" y="80" font-size="5">four</text></svg>'
    )
    assert sorted(tab.evaluate(FAULTS, LEAST_PIXELS)) == ["cut off: three", "overlap: one | two", "too small: four"]


def test_the_page_leads_with_the_answer_and_its_figure(tab, folder_of):
    show(tab, folder_of("full"), "desktop")
    sections = tab.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert sections == ["answer", "cohort", "diagnostics", "accuracy", "sent", "methods"]
    figure = tab.locator("figure").first.bounding_box()
    assert tab.locator(".headline").bounding_box()["y"] < figure["y"] < figure["y"] + figure["height"] < 900
    expected = {
        "answer": ["0.50 (0.34 to 0.74)", "Few events for so many terms."],
        "cohort": ["14 rows (1.2%)", "age 3, sex 12", "700 (58.3%)", "71.2 (5.31)", "<5"],
        "diagnostics": ["Tests of proportional hazards", "Hazard ratios by site"],
        "accuracy": ["0.004 standard errors", "Meta-analysis, 0.4 standard errors"],
        "sent": ["masks", "Round 2", "The score and information"],
        "methods": ["We fitted a Cox model", "Cox DR.", "Surv(days, died)"],
    }
    for section, phrases in expected.items():
        text = tab.locator(f"#{section}").inner_text()
        assert [phrase for phrase in phrases if phrase not in text] == []


def test_the_first_printed_page_has_room_for_the_start_of_a_long_forest(tab, folder_of):
    show(tab, folder_of("eighty_terms"), "paper")
    first = tab.locator("img").first.bounding_box()
    assert first["y"] + first["height"] < PAPER_HEIGHT
    assert 4 <= len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) <= 7


def test_a_users_text_stays_text(tab, folder_of):
    show(tab, folder_of("awkward"), "desktop")
    assert tab.title() == "</title><script>alert(1)</script>"
    assert tab.locator("#answer td:first-child").all_text_contents()[: len(made_up.AWKWARD)] == made_up.AWKWARD
    tab.goto((folder_of("awkward") / "figures" / "forest.svg").as_uri())
    assert tab.evaluate("document.querySelectorAll('script, parsererror').length") == 0
    drawn = tab.evaluate("[...document.querySelectorAll('text')].map(each => each.textContent)")
    assert {"<script>alert(1)</script>", "=1+1", "$5 to $\\bad{", "{{ 7 * 7 }}"} <= set(drawn)
