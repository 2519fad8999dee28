from types import SimpleNamespace

from farwatch.edge.system import clock


def test_a_set_clock_stays_trusted_offline_until_it_is_stepped(monkeypatch):
    world = SimpleNamespace(time=lambda: world.now, monotonic=lambda: 5.0, now=1.8e9, synchronised=False)
    monkeypatch.setattr(clock, "time", world)
    monkeypatch.setattr(clock, "kernel_is_synchronised", lambda: world.synchronised)
    wall, trust = clock.WallClock(), []
    for world.synchronised, world.now in [(False, 1.8e9), (True, 1.9e9), (False, 1.9e9), (False, 1.8e9), (True, 99)]:
        trust.append(wall.now().trusted)
    assert trust == [False, True, True, False, False]
