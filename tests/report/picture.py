"""Takes the README's picture of the demo's report.

make demo && python -m tests.report.picture && pngquant 32 --nofs -f --ext .png docs/picture/*.png
"""

from pathlib import Path

from tests.report.browser import chromium

if __name__ == "__main__":
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1000, "height": 900})
        page.goto(Path("smart-router-demo/report.html").resolve().as_uri())
        end = page.locator("#cache").bounding_box()["y"] - 20
        top = {"x": 0, "y": 0, "width": 1000, "height": end}
        page.screenshot(path="docs/picture/report.png", clip=top, full_page=True)
