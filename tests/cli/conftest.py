from unittest.mock import Mock

import pytest


@pytest.fixture
def with_report():
    """Ask for this to have ``fit`` study its winner and draw its report, as slow tests do."""


@pytest.fixture(autouse=True)
def without_report(request, monkeypatch):
    """The report takes most of the time of a small fit."""
    if "with_report" not in request.fixturenames and not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("torchml.AutoModel.report", Mock(return_value=Mock(html="")))
        monkeypatch.setattr("torchml.auto.model.gather_evidence", lambda *_: None)
