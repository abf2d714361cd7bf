"""Signing in to the repository that a target's `git` table names."""

from driftgate_adapters.backends._shared.settings import Provisions, TargetSettings
from driftgate_adapters.git.clone import Clone
from driftgate_adapters.git.program import Git
from driftgate_core.errors import Unset


class TargetClone(Clone):
    """A clone that is reached with the target's environment and token."""

    def __init__(self, target: TargetSettings, provisions: Provisions) -> None:
        assert target.git, "only such a target has a clone"
        env, self.redactor = target.tool_environment(provisions)
        self.token = None
        if name := target.git.token_from:
            self.token = (env.get(name) or provisions.variables.get(name, "")).strip()
            if not self.token:
                raise Unset("git.token_from", name)
        git = Git(env, self.redactor, target.timeout)
        url = git.signed_in(target.git.url, provisions.folder, self.token)
        if ca_file := target.git.ca_file:
            git.trust(target.git.site(), ca_file)
            if target.git.api_url:
                git.trust(target.git.api_url.rstrip("/"), ca_file)
        super().__init__(target.git, git, url, provisions.cache, target.repository_paths())
