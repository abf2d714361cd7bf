"""The `git` table of a target, and parsing a repository's URL."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from driftgate_adapters.settings import FilePath, Table, Text, Url, VariableName, like

# Stands for the top of the checkout in a target's paths, until there is one.
TOP = Path("/(repository)")
RepositoryUrl = Annotated[Text, like(r"[^-].*", "write a git URL or a path")]
_SCP_LIKE = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")


def host_and_path(url: str) -> tuple[str, str]:
    """Return a repository's host and path, which are the same over SSH and HTTPS.

    A local repository has no host.
    """
    if found := _SCP_LIKE.fullmatch(url):
        host, path = found[1], found[2]
    else:
        try:
            host, path = urlsplit(url).hostname or "", urlsplit(url).path
        except ValueError:
            host, path = "", url
    return host.lower(), path.strip("/").removesuffix(".git")


class GitSettings(Table):
    url: RepositoryUrl
    ref: Annotated[Text, like(r"(?!.*\.\.)\w[\w./+@-]*", "write a branch, a tag or a commit")] = (
        "HEAD"
    )
    token_from: VariableName | None = None
    # A company's own certificate authority, for git and for pull requests.
    ca_file: FilePath | None = None
    # These two are for pull requests, where the URL doesn't give them.
    api_url: Url | None = None
    project: Annotated[Text, like(r"[\w.-]+/[\w.-]+", 'write it as "owner/name"')] | None = None

    def link(self, commit: str) -> str:
        """Return the commit's page on GitHub, GitLab or Gitea, without the URL's credentials."""
        host, path = host_and_path(self.url)
        if not (re.fullmatch(r"[\w.-]+\.[\w-]+", host) and re.fullmatch(r"[\w./~-]+", path)):
            return ""
        return f"{self.site()}/{path}/commit/{commit}"

    def site(self) -> str:
        """Return the address of the repository's web server. An SSH port says nothing of it."""
        if self.url.lower().startswith(("http://", "https://")):
            parts = urlsplit(self.url)
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        return f"https://{host_and_path(self.url)[0]}"
