"""The files at the top of a repository that only certain tools read.

Between them they name most of its folders, so each counts only once the code names it or its tool.
"""

import re

_CONTAINERS = ("docker", "podman", "buildah", "nerdctl", "compose", "skaffold")
_CONTAINER_MODULES = ("docker_compose", "docker_compose_v2", "docker_image", "podman_image")
_PYTHON = ("python", "python3", "pip", "pip3", "pipenv", "poetry", "uv", "pdm", "hatch", "tox")
_READERS = {
    r"(GNU)?[Mm]akefile": ("make", "gmake", "MAKE"),
    r"\.?[Jj]ustfile": ("just",),
    r"Taskfile\.ya?ml": ("task",),
    r"package(-lock)?\.json|yarn\.lock|pnpm-[\w-]+\.yaml|tsconfig[\w.]*\.json": (
        *("node", "npm", "npx", "yarn", "pnpm", "bun", "deno", "tsc", "cdk", "serverless"),
    ),
    r"pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|(poetry|uv|pdm)\.lock|Pipfile(\.lock)?": (
        *(*_PYTHON, "pytest", "alembic"),
    ),
    r"go\.(mod|sum|work)": ("go",),
    r"Cargo\.(toml|lock)": ("cargo",),
    r"pom\.xml|[\w.]+\.gradle(\.kts)?": ("mvn", "mvnw", "gradle", "gradlew"),
    r"(Docker|Container)file|\.dockerignore|(docker-)?compose[\w.-]*\.ya?ml": (
        *(*_CONTAINERS, *_CONTAINER_MODULES, "docker_build"),
    ),
    r"mkdocs\.ya?ml": ("mkdocs",),
    r"\.pre-commit-config\.yaml": ("pre-commit",),
    r"\.gitlab-ci\.yml|\.travis\.yml|Jenkinsfile|atlantis\.yaml|renovate\.json5?|CODEOWNERS": (),
    r"\.editorconfig|LICEN[CS]E(\.txt)?|(README|CHANGELOG)\.(rst|txt)|.*\.md": (),
}


def names_for(file: str) -> tuple[str, ...]:
    """Return the words that bring a file into a digest, or none if it always counts."""
    for pattern, tools in _READERS.items():
        if re.fullmatch(pattern, file):
            return (file, *tools)
    return ()
