"""The report in a real browser."""

import json

from foldcast.market.history import History
from tests.support import END, foldcast, market, member, query, run, small_workspace

HOSTILE = {"<script>alert(1)</script>": "SIM-COIN1", "'; drop table bar_revisions; --/../<b>x</b>": "SIM-COIN2"}


def opened(browser, workspace, now=None, width=1200):
    """The page, offline, with every chart drawn; and whatever it tried to fetch, raised or popped up."""
    page, trouble = browser.new_context(offline=True, viewport={"width": width, "height": 20_000}).new_page(), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request))
    if now:
        page.clock.set_fixed_time(now)
    page.goto((workspace.reports / "latest.html").as_uri())
    page.wait_for_function(
        "() => [...document.querySelectorAll('.chart')].every(c => !c.offsetParent || c.children.length)",
        timeout=120_000,
    )
    return page, trouble


def test_the_page_works_offline_on_a_phone_and_shows_its_age(browser, finished):
    page, trouble = opened(browser, finished, END.replace(hour=3), width=375)
    assert trouble == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert "(3 hours ago)" in page.inner_text("#age")
    assert page.locator("tr[data-expires]").count() == 4
    assert page.locator("tr.expired").all_inner_texts()[0].split()[:2] == ["SIM-COIN1", "1h"]
    assert page.locator("tr.expired").count() == 1


def test_a_hostile_symbol_stays_text_in_pages_queries_and_file_names(browser, prefect, tmp_path):
    plain = market(HOSTILE.values())
    instruments = {name: plain.instruments[symbol] for name, symbol in HOSTILE.items()}
    history = History(instruments, {name: plain.bars(symbol) for name, symbol in HOSTILE.items()}, plain.releases, END)
    pool = {"train_days": 40, "refit": "never", "training": {"iterations": 2}}
    workspace = small_workspace(tmp_path / "workspace", history, {"drift": member("Drift")}, pools={"one": pool})
    run(workspace)
    for view in ("served_forecasts", "pool_weights"):
        assert set(query(workspace, f"FROM {view}")["symbol"]) == set(HOSTILE)
    assert [file.name for file in tmp_path.iterdir()] == ["workspace"]
    assert {
        row["symbol"] for row in json.loads((workspace.reports / "latest.json").read_text())["served_forecasts"]
    } == set(HOSTILE)
    page, trouble = opened(browser, workspace)
    assert trouble == [] and page.locator("main b").count() == 0
    assert all(name in page.locator("td").all_inner_texts() for name in HOSTILE)
    assert all(name in page.locator(".legendtext").all_text_contents() for name in HOSTILE)
    assert all(name[:8] in foldcast("status", "-w", workspace.root).stdout for name in HOSTILE)
