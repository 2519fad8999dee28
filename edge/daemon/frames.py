"""The frame loop. It scores frames and enqueues what comes of them, and never waits for the card or the network."""

import contextlib
import logging
import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.daemon.answers import AnswerService
from farwatch.edge.daemon.evidence import EvidenceService
from farwatch.edge.daemon.health import FrameMeter
from farwatch.edge.daemon.watch import Watch
from farwatch.edge.delivery.arming import Arming
from farwatch.edge.delivery.uplink import Uplink
from farwatch.edge.evidence.live_picture import ScoredFrame
from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Step
from farwatch.edge.protocol.events import EventMessage, EventPicture, Notice

log = logging.getLogger(__name__)

_FRAME_WAIT_S = 0.1


class FrameLoop:
    """Other threads may read it and replace its `uplink`. They `post` any other change, to be made between frames."""

    def __init__(
        self, watch: Watch, meter: FrameMeter, arming: Arming, evidence: EvidenceService, answers: AnswerService
    ) -> None:
        self.watch = watch
        self.uplink: Uplink | None = None
        self.failure: Exception | None = None
        """What scoring a frame raised. No other is scored until `resume`."""
        self._meter, self._arming, self._evidence, self._answers = meter, arming, evidence, answers
        self._orders: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()
        self._is_paused = False
        self._printed = 0  # without a broker, there is no outbox to number the events

    @property
    def has_ended(self) -> bool:
        return self.watch.has_ended and not self._is_paused

    def post(self, order: Callable[[], None]) -> Future[None]:
        done = Future[None]()
        self._orders.put((order, done))
        return done

    def turn(self) -> None:
        self.take_orders(_FRAME_WAIT_S if self._is_paused else 0)
        if not self._is_paused:
            try:
                self._score()
            except Exception as error:  # the control thread knows whether a config on trial is to blame
                self.failure, self._is_paused = error, True

    def take_orders(self, wait_s: float) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                order, done = self._orders.get(timeout=wait_s)
                order()
                done.set_result(None)
                wait_s = 0

    def pause(self) -> None:
        """End the open events, because the source is to change."""
        self._is_paused = True
        self._deliver(self.watch.pipeline.interrupt())
        self._meter.pause()

    def resume(self, watch: Watch, device: DeviceConfig, rules: PrivacyRules) -> None:
        self.protect(device, rules)
        watch.pipeline.reconfigure(device.config)
        self.watch, self.failure, self._is_paused = watch, None, False

    def protect(self, device: DeviceConfig, rules: PrivacyRules) -> None:
        self._evidence.privacy.obey(rules)
        self._answers.protect(device)

    def close(self) -> None:
        self._deliver(self.watch.pipeline.close())

    def send(
        self, events: Sequence[EventMessage], notices: Sequence[Notice], pictures: Sequence[EventPicture] = ()
    ) -> None:
        if uplink := self.uplink:
            uplink.send(events, notices, pictures)
        else:
            for event in events:
                self._printed += 1
                print(event.model_copy(update={"seq": self._printed}).model_dump_json(), flush=True)
        for notice in notices:
            log.info("%s", notice.text)

    def _score(self) -> None:
        watch = self.watch
        watch.pipeline.armed = self._arming.armed or not self.uplink
        if advanced := watch.advance(_FRAME_WAIT_S):
            step, frame = advanced
            self._deliver(step, frame)
            if frame is None:
                self._meter.pause()
            else:
                self._meter.count(watch.arrived)

    def _deliver(self, step: Step, frame: Frame | None = None) -> None:
        """The alert goes first, and its pictures follow."""
        self.send(step.events, step.notices)
        pipeline, uplink = self.watch.pipeline, self.uplink
        self._evidence.add(pipeline.photograph(step, frame), step.events, pipeline.settings.evidence)
        if frame and uplink:
            self._answers.see(step, frame)
            uplink.live_pictures.show(ScoredFrame(pipeline.privacy.masked(frame), step.scores, pipeline.settings))
