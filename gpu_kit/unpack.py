"""The `__main__.py` of kit.zip: unpacks the kit into a temporary folder, and runs it from there."""

import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

if __name__ == "__main__":
    # Leaving by an exception stops the workers and removes the folder.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with TemporaryDirectory(prefix="pliant-gpu-kit-") as folder:
        with ZipFile(sys.argv[0]) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777)
        sys.path[0] = folder
        from gpu_kit.main import main

        sys.exit(main(Path(sys.argv[0]).with_name("run"), sys.argv[1:]))
