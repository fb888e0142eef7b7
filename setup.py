"""Builds mfcd._native with CMake. The package's metadata is in pyproject.toml."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
# The same place for every kind of install, so that a compiler cache recognises the commands.
BUILD = SOURCE / "build" / "native"


class CMakeBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        output = Path(self.get_ext_fullpath(extension.name)).resolve()
        configure = [
            "cmake",
            # The cache of an earlier install names tools in pip's deleted build environment.
            "--fresh",
            "-GNinja",
            f"-S{SOURCE}",
            f"-B{BUILD}",
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output.parent}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            f"-DMFCD_CUDA={os.environ.get('MFCD_CUDA', 'AUTO')}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        subprocess.run(configure, check=True)
        subprocess.run(["cmake", "--build", str(BUILD), "--target", "_native"], check=True)


setup(ext_modules=[Extension("mfcd._native", sources=[])], cmdclass={"build_ext": CMakeBuild})
