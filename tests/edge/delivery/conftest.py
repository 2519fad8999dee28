import pytest

from farwatch.edge.delivery import outbox


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(outbox, "_MEND_EVERY_S", 0.05)
