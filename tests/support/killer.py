"""Kills the real binary at seeded random times. BATCH_SEED sets the seed."""
import os
import random
import signal
import subprocess

from support.project import Project

SEED = int(os.environ.get("BATCH_SEED", 1))


class Killer:
    def __init__(self, name, timeout=0.03):
        self.random = random.Random(f"{SEED} {name}")
        self.timeout = timeout
        self.after_kill = lambda: True
        self.kills = 0
        self.retries = 0

    def run_to_completion(self, project, *arguments, **options):
        """Reruns and kills the command, with a growing timeout, until it exits normally."""
        for timeout in (self.timeout * 1.08**count for count in range(1000)):
            process = project.start(*arguments, **options)
            try:
                process.wait(self.random.uniform(0, timeout))
            except subprocess.TimeoutExpired:
                process.kill()
            result = project.finish(process, code=None)
            if result.returncode != -signal.SIGKILL:
                # A kill after the last commit leaves a completed run.
                assert result.returncode == 0 or "already completed" in result.stderr, result.stderr
                return
            self.kills += 1
            assert self.after_kill()

    def generate_settings(self, has_database_target=True):
        """Returns random step options. `order: commit` is valid only with a database target."""
        choose = self.random.choice
        return {
            "workers": self.random.randint(1, 16),
            "chunk_size": choose([1, 7, 100]),
            "order": choose(["any", "any", "source", "commit" if has_database_target else "source"]),
            "group_commit": choose([0, "2ms", "50ms"]),
        }

    def iterate_rounds(self, directory, kills):
        for number in range(1000):
            if self.kills >= kills and number >= 3:
                return
            (directory / str(number)).mkdir()
            project = Project(directory / str(number))
            try:
                yield project
            finally:
                project.close()
