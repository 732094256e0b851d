"""A Windows machine with a throwaway home: Wine's, or on Windows the real one."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
IS_WINE = os.name != "nt"
WINE = ["wine"] if IS_WINE else []
PATIENCE = 180


def spelt(path):
    """As Windows knows it."""
    return "Z:" + str(path).replace("/", "\\") if IS_WINE else str(path)


def compile_c(source, output, *flags):
    subprocess.run(["x86_64-w64-mingw32-gcc", HERE / source, "-o", output, *flags], check=True)


class Windows:
    def __init__(self, folder, program):
        self.folder = folder
        self.bin, self.claude, self.home = folder / "Ann's bin", folder / "claude", folder / "R&D home"
        self.bin.mkdir(parents=True)
        self.program, self.helper = self.bin / "tokenledger.exe", self.bin / "helper.exe"
        shutil.copy(program, self.program)
        compile_c("helper.c", self.helper)
        self.env = {"CLAUDE_CONFIG_DIR": spelt(self.claude), "TOKENLEDGER_HOME": spelt(self.home)}
        if IS_WINE:
            compile_c("random.c", self.bin / "bcryptprimitives.dll", "-shared")
            self.env |= {
                "PATH": "/usr/bin:/bin",
                "LANG": "C.UTF-8",
                "HOME": str(folder),
                "WINEPREFIX": str(folder / "wine"),
                "WINEPATH": spelt(self.bin),
                "WINEDEBUG": "-all",
                "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            }
        else:
            kept = ["SystemRoot", "ComSpec", "PATHEXT", "TEMP", "USERNAME", "USERDOMAIN"]
            self.env |= {name: os.environ[name] for name in kept}
            self.env |= {"USERPROFILE": str(folder), "PATH": f"{self.bin};{os.environ['PATH']}"}

    @contextlib.contextmanager
    def switched_on(self):
        if not IS_WINE:
            yield self
            return
        quiet = {"env": self.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (self.folder / "wine").mkdir()
        try:
            subprocess.run(["wineserver", "--persistent"], check=True, **quiet)
            # Wine's own processes hold open the pipes of whichever program needs them first.
            desktop = self.start("desktop", program=self.helper, stderr=subprocess.DEVNULL)
            assert desktop.stdout.readline() == "ready\n"
            yield self
        finally:
            subprocess.run(["wineserver", "--kill"], **quiet)
            subprocess.run(["wineserver", "--wait"], **quiet)

    def start(self, *arguments, program=None, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        line = [*WINE, str(program or self.program), *arguments]
        options = pipes | {"cwd": self.folder, "encoding": "utf-8"} | options
        return subprocess.Popen(line, env=self.env | (env or {}), **options)

    def call(self, *arguments, code=0, given="", **options):
        """What it prints, and what it says."""
        process = self.start(*arguments, **options)
        printed, said = process.communicate(given, timeout=PATIENCE)
        assert process.returncode == code, (arguments, process.returncode, printed, said)
        return printed, said

    def run(self, *arguments, **options):
        return self.call(*arguments, **options)[0]
