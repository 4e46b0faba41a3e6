"""A program to observe: it runs one statement per line of input, and answers when it is done."""

import subprocess
import sys
from contextlib import contextmanager

PROGRAM = """
import mmap, os, signal, subprocess, sys
for line in sys.stdin:
    answer = None
    exec(line)
    print(answer, flush=True)
"""


class Subject:
    def __init__(self, process):
        self.process = process
        self.pid = int(self.do("answer = os.getpid()"))  # a Windows venv starts a second process

    def do(self, statement):
        print(statement, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the subject died on: {statement}"
        return answer.strip()

    def end(self):
        self.process.stdin.close()
        self.process.wait()


@contextmanager
def subject():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as process:
        yield Subject(process)
