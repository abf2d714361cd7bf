"""Running git, with no credential in its arguments, on disk or in its output."""

import base64
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from driftgate_adapters.git.route import Route
from driftgate_adapters.process import runner
from driftgate_adapters.process.paths import locate
from driftgate_adapters.process.tool import Tool
from driftgate_core.errors import BackendError
from driftgate_core.redaction import Redactor

# These would point git at the repository that driftgate was started from.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class Git:
    def __init__(self, env: Mapping[str, str], redactor: Redactor, timeout: timedelta) -> None:
        self._env = {name: value for name, value in env.items() if name not in REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        # Some of its errors are read, and `lfs.py` fetches only the large files that are needed.
        self._env |= {"LANGUAGE": "en", "GIT_LFS_SKIP_SMUDGE": "1"}
        self._redactor, self._timeout = redactor, timeout
        self._path = locate(["git"], self._env)[0]
        # A server that has gone silent is given up on long before the target's timeout.
        self.configure("http.lowSpeedLimit", "1")
        self.configure("http.lowSpeedTime", "30")

    def configure(self, key: str, value: str) -> None:
        number = int(self._env.get("GIT_CONFIG_COUNT") or 0)
        self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._env["GIT_CONFIG_COUNT"] = str(number + 1)

    def signed_in(self, url: str, base: Path, token: str | None = None) -> str:
        """Return the URL to give git.

        Its credentials, or the token, go in a header for that host.
        """
        if not url.lower().startswith(("http://", "https://")):
            return url if ":" in url.partition("/")[0] else str(base / Path(url).expanduser())
        scheme, _, rest = url.partition("://")
        account, _, rest = rest.rpartition("@")
        if "/" in account:
            # Either reading could send the token to a host that it isn't for.
            raise BackendError("The repository's URL has a / before an @. Percent-encode one.")
        user, _, password = map(unquote, account.partition(":"))
        if token or account:
            self._redactor.learn([token, password or user])
            pair = f"{user or 'x-access-token'}:{token or password}".encode()
            header = f"Authorization: Basic {base64.b64encode(pair).decode()}"
            self.configure(f"http.{scheme}://{urlsplit('//' + rest).netloc}/.extraHeader", header)
        return f"{scheme}://{rest}"

    def trust(self, site: str, ca_file: Path) -> None:
        """Check this site's certificate against this file. Other sites are checked as before."""
        if not ca_file.is_file():
            raise BackendError(f"git.ca_file names {ca_file}, which isn't a file. Correct it.")
        # The variable would win over any setting.
        if inherited := self._env.pop("GIT_SSL_CAINFO", None):
            self.configure("http.sslCAInfo", inherited)
        self.configure(f"http.{site}/.sslCAInfo", str(ca_file))

    async def route_to(self, url: str) -> Route:
        """Return the proxy and the certificate authority that git would use for a URL."""

        async def setting(*key: str) -> str:
            found = await self.attempt("config", "--get-urlmatch", *key, url, cwd=Path("/"))
            return found.stdout.strip()

        env, parts = self._env, urlsplit(url)
        ca_file = env.get("GIT_SSL_CAINFO") or await setting("--type=path", "http.sslCAInfo")
        ca_file = ca_file or env.get("SSL_CERT_FILE", "")
        proxy = await setting("http.proxy") or self._variable(f"{parts.scheme}_proxy", "all_proxy")
        if proxy_bypass_environment(parts.netloc, {"no": self._variable("no_proxy")}):
            proxy = ""
        return Route(proxy, Path(ca_file) if ca_file else None)

    def _variable(self, *names: str) -> str:
        values = (self._env.get(each) for name in names for each in (name, name.upper()))
        return next(filter(None, values), "")

    def _tool(self, cwd: Path) -> Tool:
        return Tool([self._path], cwd, self._env, self._timeout, self._redactor)

    async def attempt(self, *args: str, cwd: Path) -> runner.Finished:
        return await self._tool(cwd).run(*args)

    async def run(self, *args: str, cwd: Path) -> str:
        finished = await self.attempt(*args, cwd=cwd)
        if finished.code:
            raise self._tool(cwd).failure(f"git {args[0]}", finished.stderr, longest=600)
        return finished.stdout

    async def fill_submodules(self, checkout: Path) -> None:
        if (checkout / ".gitmodules").exists():
            await self.run("submodule", "update", "--quiet", "--init", "--recursive", cwd=checkout)
