"""The daemon: a frame loop on the calling thread, and a control thread for all that may have to wait."""

import gc
import logging
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.daemon.answers import AnswerService
from farwatch.edge.daemon.evidence import EvidenceService
from farwatch.edge.daemon.frames import FrameLoop
from farwatch.edge.daemon.health import Reporter
from farwatch.edge.daemon.hook import Hook
from farwatch.edge.daemon.reloader import Reloader
from farwatch.edge.daemon.watch import Watch
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.broker import check_secrets
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.uplink import Uplink, make_test_event
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.events.network import Network
from farwatch.edge.evidence.store import EvidenceStore
from farwatch.edge.fleet.good_config import last_good
from farwatch.edge.fleet.probation import WatchStatus
from farwatch.edge.protocol.events import EventMessage, EventPicture, PictureKind
from farwatch.edge.sources import open_source
from farwatch.edge.system import memory, state
from farwatch.edge.system.clock import WallClock
from farwatch.edge.system.threads import in_background
from farwatch.edge.system.watchdog import Watchdog
from farwatch.edge.upgrade.upgrader import Upgrader
from farwatch.edge.view.memory import ViewMemory

log = logging.getLogger(__name__)

_CHORES_EVERY_S = 0.5
_CONTROL_STUCK_S = 600.0  # far longer than any card takes that still works
_DRAIN_PATIENCE_S = 5.0  # at the end of a file, for how long delivery may make no progress
_STOP_S = 4.0  # of the 5 s in which the process must be gone


def check_inputs(device: DeviceConfig) -> None:
    """Raise `InputError` if a password, a certificate, a model or footage cannot be read."""
    Network(device.config.events.model)
    if device.config.mqtt:
        check_secrets(device.config.mqtt)
    device.source.login()
    if device.source.kind == "footage":  # unlike a camera, a missing file is a mistake
        open_source(device.source).close()


class Daemon:
    """`stop`, `reload` and `send_test` may be called from any thread or a signal handler."""

    def __init__(self, local: DeviceConfig) -> None:
        """This compiles the kernels and opens the source. It raises `FarwatchError` if the config cannot be used."""
        good = last_good(local).prepared(self.prepare)
        device = good.device
        self._stopping = self._claimed = False
        self._requests: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._clock = WallClock(trust_unsynchronised=device.config.device.trust_clock)
        self._watchdog = Watchdog()
        self._arming = Arming(device.state_dir)
        self._reporter = Reporter(device, self._clock, self._watchdog, self._arming)
        self._hook = Hook(device.id, device.state_dir)
        self._store = EvidenceStore(device.state_dir, device.config)
        self._outbox: Outbox | None = None
        try:
            self.reserve(device)
        except InputError as error:  # a port that a signed config names must not keep the device from its broker
            self.reserve(local)
            good = good._replace(fault=str(error))
        self._reloader = Reloader(good, self)
        self._evidence = EvidenceService(device.state_dir, self._reloader.privacy, self._store, self._send_picture)
        self._views = ViewMemory(device.state_dir)
        self._answers = AnswerService(
            device, self._evidence.privacy, self._reporter.history, self._reloader.fleet.public_keys
        )
        self._upgrader = Upgrader(device, self._reloader.fleet)
        watch = self._open_watch(device)
        self._frames = FrameLoop(watch, self._reporter.meter, self._arming, self._evidence, self._answers)
        self._chores_due = time.monotonic()

    @property
    def wants_restart(self) -> bool:
        """Whether `run` has ended because an operator asked for a restart."""
        return self._answers.restart_is_due

    def stop(self) -> None:
        self._stopping = True

    def reload(self, load: Callable[[], DeviceConfig]) -> None:
        self._requests.put(lambda: self._reloader.reload(load))

    def send_test(self) -> None:
        self._requests.put(self._send_test_event)

    def run(self) -> None:
        """Watch until stopped, or until footage ends."""
        self._connect(self._reloader.in_force)
        self._watchdog.ready()
        control = in_background("control", self._control)
        try:
            while not (self._stopping or self._frames.has_ended or control.done()):
                self._frames.turn()
                if not (self._frames.watch.is_stuck or time.monotonic() > self._chores_due + _CONTROL_STUCK_S):
                    self._watchdog.feed()
        finally:
            self._shut_down(control)
        if control.done():
            control.result()
        if failure := self._frames.watch.capture.failure:
            raise failure

    # What the reloader asks of the daemon

    @property
    def status(self) -> WatchStatus:
        frames, watch = self._reporter.meter.frames, self._frames.watch
        seen = ("no_signal", watch.outage) if watch.outage else watch.state
        return WatchStatus(frames, watch.pipeline.now, *seen, watch.pipeline.flooded)

    @staticmethod
    def prepare(device: DeviceConfig) -> None:
        check_inputs(device)
        precompile(device.config.detector)

    def reserve(self, device: DeviceConfig) -> None:
        if (device.config.mqtt or device.config.fleet.public_keys) and not self._claimed:
            state.claim(device.state_dir)
            self._claimed = True
        if device.config.mqtt and self._outbox is None:
            self._outbox = Outbox(device.state_dir, device.config.outbox, self._store)
        self._reporter.serve_metrics(device.config.metrics)

    def protect(self, rules: PrivacyRules) -> None:
        self._frames.post(partial(self._frames.protect, self._reloader.in_force, rules)).result()

    def switch(self, old: DeviceConfig, new: DeviceConfig, rules: PrivacyRules) -> None:
        frames, watch = self._frames, self._frames.watch
        self._clock.trust_unsynchronised = new.config.device.trust_clock
        if new.source != old.source:
            frames.post(frames.pause).result()
            watch.capture.stop(2)
            watch = self._open_watch(new)
        frames.post(partial(frames.resume, watch, new, rules)).result()
        if new.source != old.source:
            gc.collect()  # the old watch is full of cycles, and a running daemon makes too few objects to set this off
            memory.return_free_blocks()
        self._connect(new)
        self._reporter.start_afresh()
        log.info("the new config is in force")

    # The control thread

    def _control(self) -> None:
        while request := self._next_request():
            request()
        self._reloader.stop()

    def _next_request(self) -> Callable[[], object] | None:
        try:
            return self._requests.get(timeout=max(0, self._chores_due - time.monotonic()))
        except queue.Empty:
            return self._do_chores

    def _do_chores(self) -> None:
        self._chores_due = time.monotonic() + _CHORES_EVERY_S
        if failure := self._frames.failure:
            may_be_the_config = isinstance(failure, FarwatchError | MemoryError)  # such as a frame that is too large
            if not (may_be_the_config and self._reloader.blame_trial(failure)):
                raise failure
        self._reloader.tend(hold_trials=self._upgrader.is_on_trial)  # so that neither is blamed for the other
        device, watch = self._reloader.in_force, self._frames.watch
        self._upgrader.tend(device, self.status)
        watch.on_probation = self._reloader.has_trial or self._upgrader.needs_frames
        self._hook.tend(device.config.hook, watch.outage_s, watch.outage or "")
        self._arming.save()
        self._views.protect(self._evidence.privacy.keys)
        self._evidence.tend(expects_frames=not watch.outage)
        self._report_health()
        self._answers.tend(device, knows_zones=self._reloader.fleet.has_caught_up)
        if self.wants_restart:
            self.stop()

    def _report_health(self) -> None:
        problems = [*self._reloader.problems, self._arming.problem, self._views.problem, *self._evidence.problems]
        interval_s = self._reloader.in_force.config.health.interval_s
        self._reporter.report(self._frames.watch, self._frames.uplink, problems, interval_s)

    def _send_test_event(self) -> None:
        events, pictures = make_test_event(self._reloader.in_force.id, self._clock.now(), self._evidence.privacy.keys)
        self._frames.post(partial(self._frames.send, events, [], pictures))

    def _open_watch(self, device: DeviceConfig) -> Watch:
        return Watch(device, self._clock, self._evidence.privacy, self._views)

    def _connect(self, device: DeviceConfig) -> None:
        """The frame loop may go on sending to a closed uplink, since the next one has the same outbox."""
        config, uplink = device.config, self._frames.uplink
        self._store.config = config
        if uplink and not uplink.adopt(config):
            uplink.close()
            uplink = None
        if config.mqtt and self._outbox:
            self._outbox.settings = config.outbox
            uplink = uplink or Uplink(
                config,
                config.mqtt,
                device.id,
                self._outbox,
                self._reloader.fleet.attach,
                self._upgrader.attach,
                services=[
                    self._answers.requests.attach,
                    partial(self._arming.attach, allowed=config.commands.allow_disarm),
                ],
                zones=lambda: self._evidence.privacy.keys,
                knows_zones=lambda: self._reloader.fleet.has_caught_up,
            )
        self._frames.uplink = uplink

    # Any thread

    def _send_picture(self, kind: PictureKind, picture: EventPicture, message: EventMessage) -> None:
        if uplink := self._frames.uplink:
            uplink.send_picture(kind, picture, message)
        else:
            self._store.add(kind, picture, to_send=False)

    # The calling thread, after the last frame

    def _shut_down(self, control: Future[None]) -> None:
        """Once told to stop, the waits here add up to `_STOP_S`. The outbox has whatever the others leave."""
        self._watchdog.stopping()
        status, stopped_at = self.status, time.monotonic()
        deadline, has_time = stopped_at + _STOP_S, self._frames.has_ended and not self._stopping
        self._requests.put(None)
        while not control.done() and time.monotonic() < stopped_at + (_DRAIN_PATIENCE_S if has_time else 0.4):
            self._frames.take_orders(0.01)
        self._frames.take_orders(0)
        self._frames.close()
        self._views.close(_DRAIN_PATIENCE_S if has_time else 0.1)
        self._evidence.close(_DRAIN_PATIENCE_S if has_time else 0.7)
        if uplink := self._frames.uplink:
            if has_time:
                uplink.drain(_DRAIN_PATIENCE_S, self._may_linger)
                deadline = time.monotonic() + _STOP_S
            uplink.drain(0.8, lambda: uplink.connected, longest_s=0.8)
            self._reporter.start_afresh()
            self._report_health()
            uplink.close()
        self._frames.watch.capture.stop(0.7)
        self._store.close(_DRAIN_PATIENCE_S if has_time else 0.1)
        if self._outbox:
            self._outbox.close(max(0.1, deadline - time.monotonic()))
        wait([control], max(0, deadline - time.monotonic()))  # it may still be noting that this was no crash
        self._upgrader.make_way(status, stopped_at, alerts_wait=bool(uplink and uplink.waiting))

    def _may_linger(self) -> bool:
        self._watchdog.feed()
        return not self._stopping
