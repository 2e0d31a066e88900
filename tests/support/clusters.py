"""A private Slurm or Kubernetes cluster, started by scripts/cluster."""
import shutil
import subprocess
import tempfile
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/cluster"


class Cluster:
    def __init__(self, kind: str) -> None:
        self.directory = tempfile.mkdtemp()
        arguments = [str(SCRIPT), kind, self.directory, "sh", "-c", "env -0; echo; read line || true"]
        self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        output = ""
        while not output.endswith("\0\n"):
            line = self.process.stdout.readline()
            assert line, "the cluster did not start"
            output += line
        pairs = (each.partition("=") for each in output.split("\0"))
        self.env = {
            name: value
            for name, _, value in pairs
            if name in ("SLURM_CONF", "KUBECONFIG", "KUBECACHEDIR", "PATH")
        }

    def call(self, *arguments: str, provided: str | None = None) -> str:
        return subprocess.run(
            arguments, env=self.env, input=provided, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def close(self) -> None:
        self.process.communicate("\n")
        shutil.rmtree(self.directory, ignore_errors=True)
