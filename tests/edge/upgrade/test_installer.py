import contextlib
import errno
import itertools
import os
import shutil
import stat
from datetime import datetime, timezone
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.commands.upgrade_unit import read_trust
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.documents import digest_of, public_key_of, sign
from farwatch.edge.protocol.software import SignedFile, UpgradeDocument
from farwatch.edge.system.files import ServiceUser
from farwatch.edge.upgrade.exchange import InstallerRequest
from farwatch.tools.fleet.locking import Locker
from support.board import Board
from support.fleet import signed
from support.wheels import tiny_wheel

KEY, OTHER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
BOTH = [public_key_of(KEY), public_key_of(OTHER)]


class Site(Board):
    """With the parts of an operator and of the daemon."""

    def __init__(self, folder):
        super().__init__(folder, BOTH[:1])
        self.desk, self.key_changes, self.revisions = folder / "desk", (), itertools.count(1)
        tiny_wheel(self.desk, "new", "1.0")

    def offer(self, version="2.0", files=None, key=KEY, **fields):
        """Sign an upgrade, and fetch its wheels."""
        locker = Locker(tiny_wheel(self.desk, version=version, files=files, requires=["old", "new"]))
        software = self.ask(None).software
        values = {
            "device": "cam",
            "revision": next(self.revisions),
            "author": "ann",
            "time": datetime.now(timezone.utc),
        }
        values |= {"replaces": software.packages[0].contents, "packages": locker.lock(software)}
        self.trust.wheels_dir.mkdir(exist_ok=True)
        for name, content in locker.contents.items():
            (self.trust.wheels_dir / name).write_bytes(content)
        return sign(UpgradeDocument(**values | fields), key).text

    def ask(self, envelope, ready_after_tries=None):
        request = InstallerRequest(key_changes=self.key_changes, upgrade=envelope, ready_after_tries=ready_after_tries)
        self.places.request.write_text(request.model_dump_json())
        return self.serve()

    def finish(self, envelope):
        while (progress := self.ask(envelope).upgrade).phase in ("fetching", "interrupted"):
            if (progress := self.ask(envelope, progress.tries).upgrade).phase in ("failed", "refused"):
                break
        return progress

    def refusal(self, envelope):
        before, progress = self.version_of(), self.finish(envelope)
        assert (progress.phase in ("failed", "refused"), self.version_of()) == (True, before)
        return progress.reason


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)  # it would wait for every other test's files
    return Site(tmp_path)


def test_only_what_is_missing_is_fetched_and_the_new_version_outlasts_a_boot(site):
    envelope = site.offer()
    assert len(site.ask(envelope).missing) == 2
    assert site.finish(envelope).phase == "confirmed"
    site.boot()
    assert [site.version_of(name) for name in ("farwatch", "old", "new")] == ["2.0", "1.0", "1.0"]
    for version in ("3.0", "4.0"):
        envelope = site.offer(version)
        assert len(site.ask(envelope).missing) == 1
        site.finish(envelope)
    assert (site.version_of(), len([*site.home.glob("wheels/*")])) == ("4.0", 3)


@pytest.mark.parametrize(
    ("fate", "reason", "tries"),
    [
        ("cannot import", "ImportError", 1),
        ("crash", "crashed", 1),
        ("fail", "said fail", 1),
        ("unlinked", "5 times", 5),
    ],
)
def test_a_version_that_does_not_pass_is_removed_and_never_tried_again(site, fate, reason, tries):
    envelope = site.offer(files={"farwatch/fate": fate})
    assert reason in site.refusal(envelope)
    site.boot()
    progress = site.ask(envelope, tries).upgrade
    assert (progress.phase, progress.tries, site.version_of(), [*site.home.glob("wheels/*")]) == (
        "failed",
        tries,
        "1.0",
        [],
    )


def test_nothing_is_taken_without_a_trusted_signature_or_local_leave(site):
    assert "does not trust" in site.refusal(site.offer(key=OTHER))
    assert "altered" in site.refusal(site.offer().replace("ann", "bob"))
    assert "another device" in site.refusal(site.offer(device="other"))
    assert "malformed" in site.refusal(signed(KEY, 9).decode())
    envelope = site.offer()
    site.trust = site.trust._replace(settings=site.trust.settings.model_copy(update={"allow_upgrade": False}))
    assert "allow_upgrade" in site.refusal(envelope)


def test_an_old_upgrade_cannot_be_replayed_even_to_a_new_card(site):
    site.finish(to_2 := site.offer("2.0"))
    withheld = site.offer("2.1")
    site.finish(site.offer("3.0"))
    assert ("replay" in site.refusal(to_2), "replay" in site.refusal(withheld)) == (True, True)
    shutil.rmtree(site.home)
    site.home.mkdir()
    site.install_by_hand(tiny_wheel(site.desk, version="3.5"))
    site.boot()
    assert "other software" in site.refusal(to_2)


def test_a_version_installed_by_hand_replaces_one_that_came_by_the_broker(site):
    site.finish(site.offer("2.0"))
    site.install_by_hand(tiny_wheel(site.desk, version="3.5"))
    assert (site.ask(None).software.packages[0].version, site.version_of()) == ("3.5", "3.5")


def test_a_revoked_key_stays_revoked_whatever_the_daemon_says_until_a_card_is_flashed(site):
    forged = signed(OTHER, 7, public_keys=BOTH).decode()
    site.key_changes = (forged,)
    assert "does not trust" in site.refusal(site.offer(key=OTHER))
    added = signed(KEY, 1, public_keys=BOTH).decode()
    site.key_changes = (added, signed(OTHER, 2, public_keys=BOTH[1:]).decode())
    site.ask(None)
    site.boot()
    for site.key_changes in ((), (added,), (signed(KEY, 9, public_keys=BOTH).decode(),)):
        assert "does not trust" in site.refusal(site.offer())
    site.key_changes = ()
    assert site.finish(site.offer(key=OTHER)).phase == "confirmed"
    site.trust = site.trust._replace(card=b"new")
    assert site.finish(site.offer("3.0")).phase == "confirmed"


def test_a_key_that_is_revoked_during_probation_does_not_upgrade(site, monkeypatch):
    def revoke_and_start(limit_s, start=site.start_trial):
        changes = signed(KEY, 1, public_keys=BOTH).decode(), signed(OTHER, 2, public_keys=BOTH[1:]).decode()
        site.places.request.write_text(InstallerRequest(key_changes=changes, upgrade=envelope).model_dump_json())
        start(limit_s)

    envelope = site.offer()
    monkeypatch.setattr(site, "start_trial", revoke_and_start)
    assert "does not trust" in site.refusal(envelope)


@pytest.mark.parametrize("spoil", ["truncated", "altered", "link", "pipe", "absent"])
def test_only_a_plain_file_with_the_signed_hash_is_installed(site, spoil):
    path = site.trust.wheels_dir / site.ask(envelope := site.offer()).missing[0].sha256
    good = path.rename(site.desk / "good")
    {
        "truncated": lambda: path.write_bytes(good.read_bytes()[:-1]),
        "altered": lambda: path.write_bytes(b"X" + good.read_bytes()[1:]),
        "link": lambda: path.symlink_to(good),
        "pipe": lambda: os.mkfifo(path),
        "absent": lambda: None,
    }[spoil]()
    assert ("signed hash" if spoil in ("truncated", "altered") else path.name) in site.refusal(envelope)


def test_a_wheel_that_was_broken_before_it_was_signed_is_refused(site):
    locked = Locker(tiny_wheel(site.desk)).lock(site.ask(None).software)[0]
    junk = SignedFile(sha256=digest_of(b"junk"), size=4)
    envelope = site.offer(packages=[locked.model_copy(update={"wheel": junk})])
    (site.trust.wheels_dir / junk.sha256).write_bytes(b"junk")
    assert "is broken" in site.refusal(envelope)


def test_installing_runs_none_of_a_wheel_and_writes_only_in_its_own_folder(site, tmp_path):
    code = f"import os; os.mkdir({str(tmp_path / 'ran')!r})"
    names = (
        "setup.py",
        "start.pth",
        "sitecustomize.py",
        "farwatch/__init__.py",
        "../../../out.py",
        f"{tmp_path}/abs.py",
    )
    assert site.finish(site.offer(files=dict.fromkeys(names, code))).phase == "confirmed"
    assert not any((tmp_path / name).exists() for name in ("ran", "out.py", "abs.py"))
    assert all(path.stat().st_mode & (stat.S_IXUSR | stat.S_ISUID) == 0 for path in site.home.rglob("*.py"))


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["pass", "fail"])
@pytest.mark.parametrize("mishap", ["kill", "power cut", "full disk"])
def test_a_mishap_at_any_step_leaves_a_version_that_has_passed(tmp_path, monkeypatch, mishap, fate):
    monkeypatch.setattr(os, "sync", lambda: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for fatal_step in itertools.count():
        site, steps = Site(tmp_path / str(fatal_step)), itertools.count()
        envelope = site.offer(files={"farwatch/fate": fate})

        def guarded(action, takes_room, site=site, steps=steps, fatal_step=fatal_step):
            def step(*arguments, **options):
                if mishap != "full disk" and next(steps) == fatal_step:
                    raise Killed
                on_disk = takes_room and str(site.home) in str(arguments[0])
                if mishap == "full disk" and on_disk and next(steps) >= fatal_step:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return action(*arguments, **options)

            return step

        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            for owner, names in [(Path, "replace rename unlink mkdir"), (site, "try_out start_trial restart")]:
                for name in names.split():
                    patch.setattr(owner, name, guarded(getattr(owner, name), name in ("replace", "mkdir")))
            site.finish(envelope)
        if next(steps) <= fatal_step:
            break
        if mishap == "power cut":
            site.boot()
            assert site.version_of() in ("1.0", "2.0" if fate == "pass" else "1.0")
        progress = site.finish(envelope)
        ends = {("confirmed", "2.0")} if fate == "pass" else {("failed", "1.0")}
        assert (progress.phase, site.version_of()) in ends | ({("failed", "1.0")} if mishap == "full disk" else set())
        running = site.version_of()
        site.boot()
        assert site.version_of() == running, fatal_step
    assert fatal_step > 5


def test_root_trusts_no_config_or_card_that_the_service_could_change(tmp_path):
    (card := tmp_path / "boot/card").mkdir(parents=True)
    (card / "device.toml").write_text(f"fleet = {{public_keys = {BOTH}, allow_upgrade = true}}")
    (config := tmp_path / "cam.toml").write_text("fleet.card_dir = 'boot/card'\nfrom_a_later_version = 1")
    service = ServiceUser(os.getuid() + 1)
    assert read_trust(config, service).settings.allow_upgrade
    with pytest.raises(InputError, match="cannot trust"):
        read_trust(config, ServiceUser(os.getuid()))
    for path in (config, card / "device.toml", card, card.parent):
        path.chmod((mode := path.stat().st_mode) | stat.S_IWGRP)
        with pytest.raises(InputError, match="cannot trust"):
            read_trust(config, service)
        path.chmod(mode)
    card.symlink_to(card.rename(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="cannot trust"):
        read_trust(config, service)
