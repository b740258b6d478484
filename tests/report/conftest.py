import pytest

from tests.report.browser import Browser, programs


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium. Mark a test that uses it as slow."""
    pytest.importorskip("selenium")
    if not all(programs()):
        pytest.skip("Chromium and chromedriver are not both on PATH")
    opened = Browser()
    yield opened
    opened.driver.quit()
