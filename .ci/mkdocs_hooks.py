"""The manual links to shipped files outside docs/. This puts them in the site, so that those links are checked too."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

SHIPPED = ("firmware_config", "systemd")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    for folder in SHIPPED:
        for path in (root / folder).rglob("*"):
            if path.is_file() and path.suffix not in (".py", ".pyc", ".typed"):
                name = path.relative_to(root).as_posix()
                place = {"src_dir": config.docs_dir, "dest_dir": config.site_dir, "dest_uri": name}
                files.append(File(f"../{name}", use_directory_urls=False, inclusion=InclusionLevel.INCLUDED, **place))
    return files
