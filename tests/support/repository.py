"""Real git repositories for tests."""

import os
import subprocess


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *words, given=None):
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
        done = subprocess.run(
            ["git", *author, *words], cwd=self.path, env=env, capture_output=True, input=given
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self, files=(), subject="Change"):
        for name, text in dict(files).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text.encode())
        self.git("add", "--", ".", ":!*.terraform/*", ":!*.tfstate*", ":!*.lock.hcl")
        self.git("commit", "--allow-empty", f"--message={subject}")
        return self.git("rev-parse", "HEAD")

    def apply(self, patch):
        self.git("apply", given=patch.encode())
