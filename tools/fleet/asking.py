"""Signed requests to one device."""

import base64
import contextlib
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol import topics
from farwatch.edge.protocol.commands import (
    MAX_ANSWER_BYTES,
    AnswerPart,
    CameraCommand,
    ChallengeCommand,
    ChallengeReply,
    RequestDocument,
    SignedCommand,
)
from farwatch.edge.protocol.documents import Envelope, Signed
from farwatch.edge.protocol.payload import HEARD, Payload, new_id
from farwatch.tools.fleet.survey import DeviceView
from farwatch.tools.mqtt.client import AnyReply, CommandClient, granted

Answer = TypeVar("Answer", bound=Payload)

_ASK_AGAIN_S = 2.0


class SilenceError(FarwatchError):
    """The device does not answer."""


def check_can_answer(view: DeviceView) -> None:
    """Tell a device that cannot answer from one that does not."""
    if view.availability is None and view.report is None:
        raise FarwatchError(f"the broker has never heard from {view.id}")
    if view.report and "requests" not in view.report.abilities:
        fix = "upgrade it once by hand, as docs/guides/install.md says"
        raise FarwatchError(f"{view.id} runs a release of farwatch ({view.version}) that takes no requests: {fix}")
    if not view.online:
        heard = f", and last sent its health at {view.health.time:%Y-%m-%d %H:%M:%S %Z}" if view.health else ""
        raise FarwatchError(f"{view.id} is offline{heard}")


class Asker:
    """`timeout_s` is for each reply, so that a long answer can come over a slow link."""

    def __init__(self, settings: MqttSettings, device: str, timeout_s: float) -> None:
        self._device, self._timeout_s = device, timeout_s
        self._run, self._client = "", CommandClient()
        self._connection = Connection(settings, f"fw-{new_id()[:20]}", on_message=self._client.hear)

    def __enter__(self) -> "Asker":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def ask(self, sign: Callable[[str], Signed[RequestDocument]], kind: type[Answer]) -> Answer:
        """`sign` makes the request for a challenge."""
        offer = self._challenge(self._timeout_s)
        self._run, envelope = offer.run, Envelope.model_validate_json(sign(offer.challenge).text)
        parts = self._replies(topics.SIGNED, SignedCommand(id=offer.id, **dict(envelope)), AnswerPart, self._timeout_s)
        try:
            return kind.model_validate_json(self._gather(parts), context=HEARD)
        except (ValueError, zlib.error):
            raise FarwatchError(f"the answer of {self._device} is malformed, or too large") from None

    def await_new_run(self, timeout_s: float) -> None:
        """Return when another process answers than the one that was last asked."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            time.sleep(_ASK_AGAIN_S / 2)
            with contextlib.suppress(SilenceError):
                if self._challenge(min(self._timeout_s, 5 * _ASK_AGAIN_S)).run != self._run:
                    return
        raise SilenceError(f"{self._device} agreed to restart, but was not back within {timeout_s:g} s")

    def _challenge(self, timeout_s: float) -> ChallengeReply:
        command, link, deadline = ChallengeCommand(id=new_id()), self._connection, time.monotonic() + timeout_s
        topic = topics.topic(self._device, topics.REPLY, command.id)
        link.confirm(link.subscribe(topic), topic)
        while (left_s := deadline - time.monotonic()) > 0:  # a device that has just connected may miss the first
            for offer in self._replies(topics.CHALLENGE, command, ChallengeReply, min(_ASK_AGAIN_S, left_s)):
                return offer
        causes = f"its link may have just failed, or the broker's ACL may not let it write {topics.REPLY}/#"
        raise SilenceError(f"{self._device} is online, but did not answer within {timeout_s:g} s: {causes}")

    def _gather(self, parts: Iterator[AnswerPart]) -> bytes:
        inflater, answer, count = zlib.decompressobj(), b"", 0
        for part in parts:
            if part.part != count:  # QoS 1 may repeat one
                continue
            count += 1
            answer += inflater.decompress(base64.b64decode(part.data), MAX_ANSWER_BYTES + 1 - len(answer))
            if len(answer) > MAX_ANSWER_BYTES or count > MAX_ANSWER_BYTES:
                raise ValueError
            if count >= part.parts:
                return answer
        raise SilenceError(f"{self._device} fell silent after {count} parts of its answer: ask again")

    def _replies(
        self, level: str, command: CameraCommand, kind: type[AnyReply], timeout_s: float
    ) -> Iterator[AnyReply]:
        for payload in self._client.ask(self._connection, self._device, level, command, timeout_s):
            with contextlib.suppress(ValueError):  # such as a second answer to a challenge that was repeated
                yield granted(kind, self._device, payload)
