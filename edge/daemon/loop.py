"""The loop that joins source, pipeline and broker."""

import logging
import queue
import time
from collections.abc import Callable, Sequence
from functools import partial

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.daemon.answers import AnswerService
from farwatch.edge.daemon.evidence import EvidenceService
from farwatch.edge.daemon.hook import Hook
from farwatch.edge.daemon.reloader import Reloader
from farwatch.edge.daemon.reporter import Reporter
from farwatch.edge.daemon.watch import Watch
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.broker import check_secrets
from farwatch.edge.delivery.outbox import Outbox
from farwatch.edge.delivery.test_event import make_test_event
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.events.network import Network
from farwatch.edge.evidence.live_picture import ScoredFrame
from farwatch.edge.fleet.chooser import settle
from farwatch.edge.fleet.probation import Seeing
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Step
from farwatch.edge.protocol.events import EventMessage, Notice, Picture, PictureKind
from farwatch.edge.sources import open_source
from farwatch.edge.system import state
from farwatch.edge.system.clock import WallClock
from farwatch.edge.system.watchdog import Watchdog
from farwatch.edge.upgrade.upgrader import Upgrader
from farwatch.edge.view.memory import ViewMemory

log = logging.getLogger(__name__)

_FRAME_WAIT_S = 0.1
_CHORES_EVERY_S = 0.5
_DRAIN_PATIENCE_S = 5.0  # at the end of a file, for how long delivery may make no progress
_STOP_S = 4.0  # of the 5 s in which the process must be gone


def check_inputs(camera: DeviceConfig) -> None:
    """Raise `InputError` if a password, a certificate, a model or footage cannot be read."""
    Network(camera.config.events.model)
    if camera.config.mqtt:
        check_secrets(camera.config.mqtt)
    camera.source.login()
    if camera.source.kind == "footage":  # unlike a camera, a missing file is a mistake
        open_source(camera.source).close()


class Daemon:
    """`stop`, `reload` and `send_test` may be called from any thread or a signal handler."""

    def __init__(self, local: DeviceConfig) -> None:
        """This compiles the kernels, and raises `FarwatchError` if the config cannot be used."""
        settled = settle(local, self.prepare)
        camera = settled.camera
        self._stopping = self._claimed = False
        self.wants_restart = False
        """Whether `run` has ended because an operator asked for a restart."""
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._clock = WallClock(trust_unsynchronised=camera.config.device.trust_clock)
        self._watchdog = Watchdog()
        self._arming = Arming(camera.state_dir)
        self._reporter = Reporter(camera, self._clock, self._watchdog, self._arming)
        self._hook = Hook(camera.id, camera.state_dir)
        self._outbox: Outbox | None = None
        self._uplink: Uplink | None = None
        self._chores_due = 0.0
        try:
            self.reserve(camera)
        except InputError as error:  # a port that a signed config names must not keep the device from its broker
            self.reserve(local)
            settled = settled._replace(fault=str(error))
        self._reloader = Reloader(settled, self)
        self._evidence = EvidenceService(camera.state_dir, self._reloader.privacy, self._send_picture)
        self._views = ViewMemory(camera.state_dir)
        self._answers = AnswerService(camera, self._evidence.privacy, self._reloader.fleet.public_keys)
        self._upgrader = Upgrader(camera, self._reloader.fleet)

    @property
    def _camera(self) -> DeviceConfig:
        return self._reloader.in_force

    @property
    def _seeing(self) -> Seeing:
        pipeline = self._watch.pipeline
        return Seeing(self._reporter.meter.frames, pipeline.now, *self._watch.state, pipeline.flooded)

    def stop(self) -> None:
        self._stopping = True

    def reload(self, load: Callable[[], DeviceConfig]) -> None:
        self._requests.put(lambda: self._reloader.reload(load))

    def send_test(self) -> None:
        self._requests.put(self._send_test_event)

    def run(self) -> None:
        """Watch until stopped, or until footage ends."""
        self._watch = Watch(self._camera, self._clock, self._evidence.privacy, self._views)
        self._connect()
        self._watchdog.ready()
        try:
            while not (self._stopping or self._watch.capture.ended):
                self._turn()
            self._reloader.stop()
        finally:
            self._shut_down()
        if self._watch.capture.failure:
            raise self._watch.capture.failure

    @staticmethod
    def prepare(camera: DeviceConfig) -> None:
        check_inputs(camera)
        precompile(camera.config.detector)

    def reserve(self, camera: DeviceConfig) -> None:
        if (camera.config.mqtt or camera.config.fleet.public_keys) and not self._claimed:
            state.claim(camera.state_dir)
            self._claimed = True
        if camera.config.mqtt and self._outbox is None:
            self._outbox = Outbox(camera.state_dir, camera.config.outbox)
        self._reporter.serve_metrics(camera.config.metrics)

    def protect(self, rules: PrivacyRules) -> None:
        self._evidence.privacy.obey(rules)
        self._answers.protect(self._camera)
        self._evidence.tend(self._outbox, expects_frames=True)

    def switch_from(self, old: DeviceConfig) -> None:
        camera = self._camera
        self._clock.trust_unsynchronised = camera.config.device.trust_clock
        if camera.source == old.source:
            self._watch.pipeline.reconfigure(camera.config)
        else:
            self._deliver(self._watch.pipeline.interrupt())
            self._watch.capture.stop(2)
            self._watch = Watch(camera, self._clock, self._evidence.privacy, self._views)
            self._reporter.meter.pause()
        self._connect()
        self._reporter.start_afresh()
        log.info("the new config is in force")

    def _turn(self) -> None:
        try:
            self._score()
        except (FarwatchError, MemoryError) as error:  # such as a frame too large for a new detector
            if not self._reloader.blame_trial(error):
                raise
        while not self._requests.empty():
            self._requests.get()()
        if time.monotonic() >= self._chores_due:
            self._reloader.tend(self._seeing)
            self._upgrader.tend(self._camera, self._seeing)
            self._do_chores()
            self._answers.tend(self._camera, self._reporter.latest, knows_zones=self._reloader.fleet.has_caught_up)
            if self._answers.restart_is_due:
                self.wants_restart = self._stopping = True

    def _score(self) -> None:
        watch = self._watch
        watch.pipeline.armed = self._arming.armed or not self._uplink
        if advanced := watch.advance(_FRAME_WAIT_S):
            self._deliver(*advanced)
            if watch.outage:
                self._reporter.meter.pause()
            else:
                self._reporter.meter.count(watch.arrived)

    def _do_chores(self) -> None:
        self._chores_due = time.monotonic() + _CHORES_EVERY_S
        config, watch = self._camera.config, self._watch
        if not watch.is_stuck:
            self._watchdog.feed()
        self._hook.tend(config.hook, watch.outage_s, watch.outage or "")
        self._views.protect(self._evidence.privacy.keys)
        self._evidence.tend(self._outbox, expects_frames=not watch.outage)
        problems = [self._reloader.fault, self._arming.problem, self._views.problem, *self._evidence.problems]
        self._reporter.report(watch, self._uplink, problems, config.health.interval_s)

    def _deliver(self, step: Step, frame: Frame | None = None) -> None:
        """The alert goes first, and its pictures follow."""
        self._send(step.events, step.notices)
        pipeline, config = self._watch.pipeline, self._camera.config
        self._evidence.add(pipeline.photograph(step, frame), step.events, config.evidence)
        if frame and self._uplink:
            self._answers.see(step, frame)
            self._uplink.live_pictures.show(ScoredFrame(pipeline.privacy.masked(frame), step.scores, config))

    def _send_picture(self, kind: PictureKind, picture: Picture) -> None:
        if uplink := self._uplink:
            uplink.send_picture(kind, picture)

    def _pictures_may_leave(self) -> bool:
        # In this order: a document's zones are in force before it counts as read.
        return self._reloader.fleet.has_caught_up and self._evidence.waiting_pictures_are_masked

    def _send_test_event(self) -> None:
        events, pictures = make_test_event(self._camera.id, self._clock.now())
        self._send(events, [], pictures)

    def _send(
        self, events: Sequence[EventMessage], notices: Sequence[Notice], pictures: Sequence[Picture] = ()
    ) -> None:
        if self._uplink:
            self._uplink.send(events, notices, pictures)
        else:
            for event in events:
                print(event.model_dump_json(), flush=True)
        for notice in notices:
            log.info("%s", notice.text)

    def _connect(self) -> None:
        config = self._camera.config
        if self._uplink and not self._uplink.adopt(config):
            self._uplink.close()
            self._uplink = None
        if config.mqtt and self._outbox:
            self._outbox.settings, self._outbox.make_room = config.outbox, self._evidence.store.make_room
            self._uplink = self._uplink or Uplink(
                config,
                config.mqtt,
                self._camera.id,
                self._outbox,
                self._reloader.fleet.attach,
                self._answers.desk.attach,
                self._upgrader.attach,
                partial(self._arming.attach, allowed=config.commands.allow_disarm),
                pictures_may_leave=self._pictures_may_leave,
            )

    def _shut_down(self) -> None:
        """Once told to stop, the waits here add up to `_STOP_S`. The outbox has whatever the others leave."""
        self._watchdog.stopping()
        seeing, stopped_at = self._seeing, time.monotonic()
        self._deliver(self._watch.pipeline.close())
        deadline = time.monotonic() + _STOP_S
        has_time = self._watch.capture.ended and not self._stopping
        self._views.close(_DRAIN_PATIENCE_S if has_time else 0.1)
        self._evidence.close(_DRAIN_PATIENCE_S if has_time else 0.7)
        if uplink := self._uplink:
            if self._watch.capture.ended:
                uplink.drain(_DRAIN_PATIENCE_S, self._may_linger)
                deadline = time.monotonic() + _STOP_S
            uplink.drain(0.8, lambda: uplink.connected, longest_s=0.8)
            self._reporter.start_afresh()
            self._do_chores()
            uplink.close()
        self._watch.capture.stop(0.7)
        if self._outbox:
            self._outbox.close(max(0.1, deadline - time.monotonic()))
        self._upgrader.make_way(seeing, stopped_at, alerts_wait=bool(self._uplink and self._uplink.waiting))

    def _may_linger(self) -> bool:
        self._watchdog.feed()
        return not self._stopping
