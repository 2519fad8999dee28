import pytest
from hypothesis import settings

from support import fake_libcamera, needs
from support.broker import Subscriber, mosquitto

# Seeded, and with no deadline because a kernel's first call compiles it.
settings.register_profile("farwatch", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("farwatch")


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def heard(broker):
    with Subscriber(broker) as subscriber:
        yield subscriber


@pytest.fixture
def pi():
    """The camera that `picamera2://0` opens."""
    needs.module("picamera2", "pip install --no-deps picamera2")
    return fake_libcamera.attach_camera()
