import pytest

from farwatch.edge.delivery import outbox, storage


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(storage, "_RETRY_S", 0)
    monkeypatch.setattr(outbox, "_MEND_EVERY_S", 0.05)
