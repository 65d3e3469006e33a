"""Builds the wheel: the Python package, with jgm as one of its scripts.

make runs this file on programs that it has built. It is also the build backend
behind `pip install .`, which so needs Go and make, and no package index.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "jobgpumonitor"
METADATA = """\
Metadata-Version: 2.1
Name: {name}
Version: {version}
Summary: Makes a job report on itself: progress, values, tracebacks and GPU use
License: Apache-2.0
Requires-Python: >=3.9
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

{description}"""


def pack(folder: Path, version: str, machine: str, notices: Path, programs: list[Path]) -> Path:
    """Write a wheel into a folder."""
    platforms = [f"manylinux_2_17_{machine}", f"manylinux2014_{machine}"]
    release = f"{NAME}-{version}"
    info, scripts = f"{release}.dist-info", f"{release}.data/scripts"
    source = ROOT / "wrapper/python/src"

    paths = [source / f"{NAME}.pth", source / NAME / "py.typed", *source.glob(f"{NAME}/*.py")]
    files = {str(path.relative_to(source)): path.read_bytes() for path in sorted(paths)}
    files.update({f"{scripts}/{path.name}": path.read_bytes() for path in programs})
    files[f"{info}/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{info}/NOTICES"] = notices.read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(
        name=NAME, version=version, description=(ROOT / "docs/python.md").read_text("utf-8")
    ).encode()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: jgm\nRoot-Is-Purelib: false\n{tags}".encode()
    )
    record = "".join(f"{name},sha256={digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{release}-py3-none-{'.'.join(platforms)}.whl"
    date = time.gmtime(int(os.environ["SOURCE_DATE_EPOCH"]))[:6]
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, date)
            entry.external_attr = (0o100755 if name.startswith(scripts) else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Build the wheel for this machine, as PEP 517 asks."""
    with tempfile.TemporaryDirectory() as folder:
        # With no CONDA, installing fetches nothing but Go's modules.
        settings = [f"DIST={folder}", f"PYTHON={sys.executable}", "CONDA="]
        subprocess.run(["make", "-C", ROOT, "wheel", *settings], check=True)
        (wheel,) = Path(folder).iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Pack the last commit, from which build_wheel can start."""
    version = subprocess.check_output(["make", "-sC", ROOT, "version"], text=True).strip()
    sdist = Path(sdist_directory, f"{NAME}-{version}.tar.gz").resolve()
    metadata = METADATA.format(name=NAME, version=version, description="")
    top = f"{NAME}-{version}/"
    options = [f"--prefix={top}", f"--add-virtual-file={top}PKG-INFO:{metadata}", f"-o{sdist}"]
    subprocess.run(["git", "-C", ROOT, "archive", *options, "HEAD"], check=True)
    return sdist.name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Pack built programs and the package as a wheel.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("version")
    parser.add_argument("machine", choices=["x86_64", "aarch64"])
    parser.add_argument("notices", type=Path)
    parser.add_argument("programs", type=Path, nargs="+")
    print(pack(**vars(parser.parse_args())))
