"""What `make dist` built, used as a stranger would: outside the checkout. `make test-dist` runs this."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
DIST = PROJECT / "target" / "dist"
NEWEST_GLIBC = (2, 28)
LARGE_ORDERS = ["1007", "1008", "1009", "1011", "1012"]
# The first x86-64 processors, with nothing past SSE2; and Arm.
EMULATORS = {
    "x86_64": ["qemu-x86_64", "-cpu", "Opteron_G1"],
    "aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
}
LOADS_THE_BRIDGE = """#include <dlfcn.h>
int main(int count, char **arguments) {
  int (*version)(void *, void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "Java_weir_spark_Native_abiVersion");
  return version && version(0, 0) > 0 ? 0 : 1;
}"""


def architectures():
    found = [name for name in EMULATORS if any(DIST.glob(f"weir-*-linux-{name}.tar.gz"))]
    assert found, "run `make dist` first"
    return found


class Packages(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(PROJECT / "examples", self.folder / "examples")

    def output(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr[-3000:])
        return done.stdout

    def unpacked(self, name, architecture):
        [archive] = DIST.glob(f"{name}-*-linux-{architecture}.tar.gz")
        shutil.unpack_archive(archive, self.folder)
        return self.folder / archive.name.removesuffix(".tar.gz")

    def compiled(self, architecture, source, *options):
        compiler = [PROJECT / "target/dist-venv/bin/python", "-m", "ziglang", "cc", "-w"]
        self.output(
            *compiler,
            "-target",
            f"{architecture}-linux-gnu.2.28",
            "-o",
            "program",
            source,
            *options,
        )
        return [*EMULATORS[architecture], "./program"]

    def assert_runs_on_old_systems(self, binary):
        versions = re.findall(
            r"GLIBC_(\d+)\.(\d+)", self.output("readelf", "--version-info", binary)
        )
        self.assertLessEqual(
            max((int(major), int(minor)) for major, minor in versions), NEWEST_GLIBC
        )

    def assert_does_its_job(self, *weir):
        table = shutil.copytree(
            self.folder / "examples/orders", self.folder / "t", dirs_exist_ok=False
        )
        self.output(*weir, "update", table, "--set=total = 0", "--where=id = 1007")
        rows = self.output(*weir, "scan", table, "--columns=id", "--where=total > 100")
        self.assertEqual(sorted(rows.split()[1:]), LARGE_ORDERS[1:])
        shutil.rmtree(table)

    def test_the_command(self):
        for architecture in architectures():
            package = self.unpacked("weir", architecture)
            self.assert_runs_on_old_systems(package / "bin/weir")
            self.assert_does_its_job(*EMULATORS[architecture], package / "bin/weir")
            script = f"source {package}/share/bash-completion/completions/weir; complete -p weir"
            self.assertIn("_weir", self.output("bash", "-c", script))

    def test_the_library(self):
        for architecture in architectures():
            package = self.unpacked("libweir", architecture)
            self.assert_runs_on_old_systems(package / "lib/libweir.so")
            options = [
                f"-I{package}/include",
                f"-L{package}/lib",
                "-lweir",
                f"-Wl,-rpath,{package}/lib",
            ]
            program = self.compiled(architecture, "examples/c/scan_table.c", *options)
            self.assertEqual(self.output(*program, "examples/orders").split(), LARGE_ORDERS)

    def test_the_library_through_cmake(self):
        prefix = f"-DCMAKE_PREFIX_PATH={self.unpacked('libweir', 'x86_64')}"
        self.output("cmake", "-S", "examples", "-B", "build", prefix)
        self.output("cmake", "--build", "build")
        self.assertEqual(self.output("build/scan_table", "examples/orders").split(), LARGE_ORDERS)
        first = re.search(
            r'part-[^"]*', next(self.folder.glob("examples/orders/_delta_log/*0.json")).read_text()
        )
        self.assertIn("1:Osaka", self.output("build/scan_splits", f"examples/orders/{first[0]}"))

    def test_each_jar(self):
        jars = sorted(DIST.glob("weir-spark-*.jar"))
        self.assertTrue(jars)
        for jar in jars:
            spark = re.search(r"spark-([\d.]+)_", jar.name)[1]
            class_path = f"{jar}:{(PROJECT / 'spark/target' / spark / 'class-path').read_text()}"
            options = [
                f"@{PROJECT}/spark/src/test/resources/jvm.options",
                "-XX:TieredStopAtLevel=1",
            ]
            options += ["-Dspark.driver.host=127.0.0.1", "-Dspark.driver.bindAddress=127.0.0.1"]
            printed = self.output(
                "java", *options, "-cp", class_path, PROJECT / "tests/spark/ScanOrders.java"
            )
            self.assertIn("WeirDeltaScan", printed)
            self.assertEqual(sorted(re.findall(r"^\|(\d+)\|", printed, re.MULTILINE)), LARGE_ORDERS)

    def test_the_libraries_in_the_jars_load(self):
        (self.folder / "load.c").write_text(LOADS_THE_BRIDGE)
        for architecture in architectures():
            program = self.compiled(architecture, "load.c")
            for path in DIST.glob("weir-spark-*.jar"):
                with zipfile.ZipFile(path) as jar:
                    library = jar.extract(
                        f"weir/native/Linux-{architecture}/libweir_jni.so", self.folder
                    )
                self.assert_runs_on_old_systems(library)
                self.output(*program, library)

    def assert_runs_the_readme(self, *packages):
        [(script, shown)] = re.findall(
            r"```python\n(.*?)```\n\n```text\n(.*?)```",
            (PROJECT / "README.md").read_text(),
            re.DOTALL,
        )
        self.output(sys.executable, "-m", "venv", "venv")
        self.output("venv/bin/pip", "install", "pandas", "pyarrow", *packages)
        self.assertEqual(self.output("venv/bin/python", "-c", script), shown)
        self.assert_does_its_job("venv/bin/weir")

    def test_the_wheel_and_its_extra(self):
        [wheel] = DIST.glob("weir_delta-*-abi3-manylinux_2_28_x86_64.whl")
        self.assert_runs_the_readme(f"{wheel}[spark]", "--find-links", DIST)
        installed = self.folder.glob("venv/lib/*/site-packages/weir_spark_jars/*.jar")
        self.assertEqual({jar.name for jar in installed}, {jar.name for jar in DIST.glob("*.jar")})

    def test_pip_install_from_git(self):
        print("This builds the last commit from nothing.", file=sys.stderr)
        self.assert_runs_the_readme(f"git+{PROJECT.as_uri()}")

    def test_cargo_install_from_git(self):
        print("This builds the last commit from nothing.", file=sys.stderr)
        self.output(
            "cargo", "install", "--locked", "--git", PROJECT.as_uri(), "--root", ".", "weir"
        )
        self.assert_does_its_job("bin/weir")
