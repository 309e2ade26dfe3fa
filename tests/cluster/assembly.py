"""Fetching the parts of a test cluster into the user's cache, once. Linux on x86-64 only.

The stand-in is used unless Maven has all of `ML_PLUGINS`. Delete `ml-plugins` in the cache to ask again.
k-NN comes with only its Lucene engine, and a node exits if it indexes a vector for faiss.
"""

import json
import platform
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from searchfit_core.files import content_hash, read_json, written_whole

VERSION = "3.5.0"
CACHE = user_cache_path("searchfit") / "test-cluster"
JAVA_SOURCES = Path(__file__).parent / "stand_in" / "java"
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
KNN = f"org.opensearch.plugin:opensearch-knn:{VERSION}.0:zip"
ML_PLUGINS = [
    f"org.opensearch.plugin:{name}:{VERSION}.0:zip"
    for name in ("opensearch-job-scheduler", "opensearch-ml-plugin", "neural-search")
]
LIBTORCH = "ai.djl.pytorch:pytorch-native-cpu:2.5.1:jar:linux-x86_64"
LIBTORCH_BRIDGE = "ai.djl.pytorch:pytorch-jni:2.5.1-0.32.0"


class Unavailable(Exception):
    """The test cluster cannot be had on this machine."""


@dataclass(frozen=True)
class Parts:
    core: Path
    plugins: list[Path]
    libtorch: Path
    unresolved: list[str]
    embedder: Path | None
    """The class path's folder for the stand-in's model process, or None if the real plugins are there."""


def assemble():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise Unavailable("it is assembled only on x86-64 Linux")
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"):
        core = _core()
        knn = _made("knn", lambda folder: _unpack(KNN, folder))
        libtorch = _made("libtorch", _libtorch)
        others = _made("ml-plugins", _ml_plugins)
        if not (unresolved := read_json(others / "unresolved.json")):
            return Parts(core, [knn, *sorted(p for p in others.iterdir() if p.is_dir())], libtorch, [], None)
        djl = _made("djl", _djl)
        built = _made(f"stand-in-{content_hash(JAVA_SOURCES)}", lambda folder: _compile(core, djl, folder))
        return Parts(core, [knn, built / "stand-in"], libtorch, unresolved, built / "embedder")


def _run(*command):
    if not shutil.which(str(command[0])):
        raise Unavailable(f"{command[0]} is not installed")
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, cwd=CACHE)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed: {(done.stdout + done.stderr)[:2000]}")


def _made(name, make):
    if not (CACHE / name).exists():
        with written_whole(CACHE / name) as draft:
            draft.mkdir()
            make(draft)
    return CACHE / name


def _core():
    """A conda environment cannot be moved into place, so a marker says that it is whole."""
    core = CACHE / "core"
    if not (core / "complete").exists():
        shutil.rmtree(core, ignore_errors=True)
        _run("micromamba", "create", "-y", "-q", "-p", core, "-c", "conda-forge", f"opensearch={VERSION}")
        (core / "complete").touch()
    return core


def _unpack(coordinates, folder, inside=""):
    """Fetch a zip or jar, and unpack the files under `inside` into the folder."""
    fetched = folder / "fetched"
    goal = f"{DEPENDENCY_PLUGIN}:copy"
    _run("mvn", "-B", "-q", goal, f"-Dartifact={coordinates}", f"-DoutputDirectory={fetched}")
    with zipfile.ZipFile(next(fetched.iterdir())) as archive:
        archive.extractall(fetched / "all", [name for name in archive.namelist() if name.startswith(inside)])
    for path in (fetched / "all" / inside).iterdir():
        path.rename(folder / path.name)
    shutil.rmtree(fetched)


def _libtorch(folder):
    _unpack(LIBTORCH, folder, "pytorch/cpu/linux-x86_64/")
    _unpack(LIBTORCH_BRIDGE, folder, "jnilib/linux-x86_64/cpu/")
    # The bridge for DJL 0.31.1 is not published; the next one has the same native methods.
    (folder / "libdjl_torch.so").rename(folder / "0.31.1-libdjl_torch.so")


def _ml_plugins(folder):
    unresolved = []
    for coordinates in ML_PLUGINS:
        try:
            _unpack(coordinates, folder / coordinates.split(":")[1])
        except Unavailable:
            unresolved.append(coordinates)
    (folder / "unresolved.json").write_text(json.dumps(unresolved))


def _djl(folder):
    goal = f"{DEPENDENCY_PLUGIN}:copy-dependencies"
    _run("mvn", "-B", "-q", "-f", JAVA_SOURCES / "pom.xml", goal, f"-DoutputDirectory={folder}")


def _compile(core, djl, folder):
    tools, plugin, classes = core / "lib/jvm/bin", folder / "stand-in", folder / "classes"
    shutil.copytree(
        djl, folder / "embedder", copy_function=lambda source, link: Path(link).symlink_to(source)
    )
    _run(tools / "javac", "-cp", f"{djl}/*", "-d", folder / "embedder", JAVA_SOURCES / "Embedder.java")
    shutil.copytree(JAVA_SOURCES / "plugin", plugin, ignore=shutil.ignore_patterns("*.java"))
    sources = (JAVA_SOURCES / "plugin").glob("*.java")
    _run(tools / "javac", "-proc:none", "-cp", f"{core}/libexec/opensearch/lib/*", "-d", classes, *sources)
    _run(tools / "jar", "--create", "--file", plugin / "stand-in.jar", "-C", classes, ".")
