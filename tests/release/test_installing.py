"""Installs outside the checkout, beside the core dependencies and nothing else."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

from torchml.metrics import r2_score
from torchml.table.examples import generate_houses

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and read-only folders"),
]
# Permissions bind root only once it has given up the right to pass over them.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, env=os.environ | {"PYTHONPATH": ""})


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout as it is now, committed or not, for a build to leave litter in."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def core_distributions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    waiting, found = [(line, "") for line in project["dependencies"]], {}
    while waiting:
        line, extra = waiting.pop()
        wanted = Requirement(line)
        if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
            for key in {(wanted.name, extra) for extra in ("", *wanted.extras)} - found.keys():
                found[key] = metadata.distribution(wanted.name)
                waiting += [(line, key[1]) for line in found[key].requires or []]
    return found.values()


class Install:
    """A new environment. The dependencies are links to those of this one, as torch is large."""

    def __init__(self, folder, source, *requirement):
        prefix, self.home = folder / "venv", folder / "home"
        venv.create(prefix, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        for distribution in core_distributions():
            for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(distribution.locate_file(top))
        self.programs, self.package, self.prefix = prefix / "bin", packages / "torchml", []
        pip("--python", self.programs / "python", "install", *requirement)
        assert sources_in(self.package) == sources_in(source / "torchml")
        shutil.rmtree(source)
        self.home.mkdir()
        generate_houses(200).to_csv(self.home / "houses.csv", index=False)
        kept = {key: value for key, value in os.environ.items() if key.startswith(("OMP", "OPENB"))}
        self.environment = kept | {"HOME": str(self.home), "PATH": os.defpath}

    def run(self, program, *arguments, status=0):
        command = *self.prefix, self.programs / program, *arguments
        return run(*command, status=status, cwd=self.home, env=self.environment)

    def make_read_only(self):
        run("chmod", "-R", "a-w", self.package)
        self.prefix = AS_A_USER if os.geteuid() == 0 else []
        write = f"open({str(self.package / 'ops/cpu/__pycache__/new')!r}, 'w')"
        assert "PermissionError" in self.run("python", "-c", write, status=1)

    def check_the_main_job(self, models):
        options = "--target", "price", "--models", models, "--folds", "2"
        self.run("torchml", "fit", "houses.csv", *options)
        self.run("torchml", "predict", "torchml-output", "houses.csv", "--out", "predicted.csv")
        rows = generate_houses(200).join(pd.read_csv(self.home / "predicted.csv"))
        rows = rows.dropna(subset="price")
        assert r2_score(rows["price"], rows["prediction"]) > 0.7
        assert "<img" in (self.home / "torchml-output/report.html").read_text(encoding="utf-8")


def sources_in(package):
    found = {path.relative_to(package) for path in package.rglob("*") if path.is_file()}
    assert {"py.typed", "binning.cu", "common.cuh", "page.css"} <= {path.name for path in found}
    return {path for path in found if "__pycache__" not in path.parts}


@pytest.mark.long
def test_a_wheel_does_every_job_from_a_read_only_install(source, tmp_path, request):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    install = Install(tmp_path, source, "--no-index", *tmp_path.glob("*.whl"))
    assert "No module named" in install.run("python", "-c", "import pytest", status=1)
    request.addfinalizer(lambda: run("chmod", "-R", "u+w", install.package))
    install.make_read_only()

    install.check_the_main_job("ridge,boosting")
    assert any(install.home.rglob("numba/**/grower.*.nbi"))
    install.run("torchml", "explore", "houses.csv", "--target", "price", "--out", "explore.html")
    assert "<img" in (install.home / "explore.html").read_text(encoding="utf-8")
    install.run("torchml", "prepare", "houses.csv", "--out", "prepared.parquet")
    assert len(pd.read_parquet(install.home / "prepared.parquet")) == 200


@pytest.mark.long
def test_a_git_url_does_the_main_job(source, tmp_path):
    author = "-c", "user.name=torchml", "-c", "user.email=", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run("git", *author, *step, cwd=source)
    install = Install(tmp_path, source, "--no-deps", f"git+{source.as_uri()}")
    install.environment["TORCHML_KERNELS"] = "torch"  # the wheel's test pays for a compilation
    install.check_the_main_job("ridge")
