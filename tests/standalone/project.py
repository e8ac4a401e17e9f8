"""The standalone project as a user runs it: `manage.py` in a subprocess, in a folder of its own."""

import os
import re
import subprocess
import sys

from tests.services import ROOT, Service

MANAGE = [sys.executable, str(ROOT / "manage.py")]


def environment(**values):
    ours = ("CRM_MERGE_", "CELERY_", "DJANGO_", "DATABASE_URL")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | values


def manage(folder, *arguments, **variables):
    return subprocess.run(
        [*MANAGE, *map(str, arguments)],
        cwd=folder,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


class Demo(Service):
    def __init__(self, *arguments, program=MANAGE):
        super().__init__()
        self.arguments, self.program = arguments, program

    def command(self):
        return [*self.program, "demo", "--port=0", *self.arguments]

    def process_options(self):
        return super().process_options() | {"env": environment()}

    def is_ready(self):
        return "Press Ctrl-C" in self.log

    def printed(self, label):
        return re.search(rf"^  {label}  +(\S+)$", self.log, re.MULTILINE)[1]
