import html
import json
import os
import re
import shutil
import subprocess

import pytest

import modelspec as ms

# The report allows no script, so a page around it measures what the browser drew.
PROBE = """<iframe src="report.html" width="1000" height="800" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    deadLinks: [...page.links].filter(link => !page.getElementById(link.hash.slice(1))).length,
    text: page.body.innerText,
  })"></iframe>"""


def test_the_report_refers_to_nothing_outside_itself(written):
    page = (written / "report.html").read_text("utf-8")
    assert all(target.startswith(("#", "data:")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|<link|url\(|@import", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is absent")
def test_the_report_in_a_browser_with_no_network(rich, written, tmp_path):
    shutil.copy(written / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    command = [
        "chromium",
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files", "--dump-dom"),
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert len(seen["widths"]) == len(list(written.glob("plots/*.svg"))) > 8
    assert min(seen["widths"]) > 300
    assert seen["overflow"] == seen["deadLinks"] == 0
    expected = [rich.provenance.sha256, "seed 1", f"modelspec {ms.__version__}", "No fit: misspelt"]
    for fit in rich.fits.values():
        expected += [fit.assumption, f"{fit.coef['x']:.3f}", *(check.message for check in fit.check())]
    assert [text for text in expected if text not in seen["text"]] == []
