site_name: farwatch
site_dir: build/manual
use_directory_urls: false  # so that the built pages open straight from the disk
strict: true
hooks: [.ci/mkdocs_hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # it would come from the internet
extra_css: [manual.css]

# Strict mode fails on warnings, and MkDocs would only mention these.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - From a blank card to an alert: index.md
  - Guides:
      - guides/nvr.md
      - guides/lens.md
      - guides/install.md
      - guides/solar.md
      - guides/broker.md
      - guides/notify.md
      - guides/home-assistant.md
      - guides/quieten.md
      - guides/missed.md
      - guides/fleet.md
      - guides/upgrade.md
      - troubleshooting.md
  - Reference:
      - reference/config.md
      - reference/cameras.md
      - reference/detectors.md
      - reference/events.md
      - reference/zones.md
      - reference/privacy.md
      - reference/site.md
      - reference/evidence.md
      - reference/mqtt.md
      - reference/up.md
      - reference/service.md
      - reference/scan.md
      - reference/calibrate.md
      - reference/train.md
      - reference/fleet.md
      - reference/hub.md
      - reference/notify.md
      - reference/labels.md
      - reference/console.md
      - reference/evaluate.md
      - reference/parity.md
      - reference/bench.md
      - reference/onnx.md
  - How it works:
      - how-it-works/far.md
      - how-it-works/events.md
      - how-it-works/model.md
      - how-it-works/nuisances.md
      - how-it-works/blindness.md
      - how-it-works/delivery.md
      - how-it-works/fleet-protocol.md
      - how-it-works/upgrades.md
      - how-it-works/surprise.md
      - how-it-works/fraim.md
  - Figures:
      - figures/events.md
      - figures/accuracy.md
      - figures/labels.md
      - figures/sight.md
      - figures/speed.md
      - figures/commands.md
      - figures/daemon.md
      - figures/papers.md
  - For developers:
      - development.md
