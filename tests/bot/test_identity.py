"""Which settings say what real thing a target is."""

import pytest

from driftgate_bot.config.load import load

KINDS = {
    "terraform": ('path = "a"', 'path = "a"\nworkspace = "other"'),
    "ansible": ('playbook = "a.yml"\nlimit = "web"', 'playbook = "a.yml"\nlimit = "db"'),
    "kubernetes": ('path = "a"\ncontext = "one"', 'path = "a"\ncontext = "two"'),
    "helm": ('release = "a"', 'release = "b"'),
    "fleet": ('selector = "a=b"', 'selector = "a=c"'),
    "argocd": (
        'url = "http://127.0.0.1"\nproject = "a"',
        'url = "http://127.0.0.1"\nproject = "b"',
    ),
    "compose": ('path = "a"', 'path = "b"'),
    "service": ('alerts = { team = "a" }', 'alerts = { team = "b" }'),
}


def identity(folder, settings, kind="terraform", name="it", of=None):
    folder.mkdir(exist_ok=True)
    (file := folder / "driftgate.toml").write_text(
        f'[roles]\n[environments.prod]\n[targets."{name}"]\nkind = "{kind}"\n{settings}'
    )
    return load(file).estate.targets[of or name].identity


@pytest.mark.parametrize("kind", KINDS)
def test_it_changes_with_the_real_thing_and_not_with_the_name(tmp_path, kind):
    settings, other = KINDS[kind]
    first = identity(tmp_path, settings, kind)
    retuned = f'{settings}\nenvironment = "prod"\ntimeout = "5m"\nmode = "observe"'
    assert first and first == identity(tmp_path / "elsewhere", retuned, kind, "renamed")
    assert first != identity(tmp_path, other, kind)


def test_a_default_spelled_out_or_a_path_spelled_otherwise_is_the_same(tmp_path):
    plain = identity(tmp_path, 'path = "a"')
    assert plain == identity(tmp_path, 'path = "./a/"\nworkspace = "default"')


def test_a_link_that_a_deploy_moves_is_the_same_path(tmp_path):
    found = set()
    for release in ("v1", "v2"):
        (link := tmp_path / "current").unlink(missing_ok=True)
        link.symlink_to(release)
        found.add(identity(tmp_path, 'path = "current/infra"'))
    assert len(found) == 1


def test_an_account_counts_and_a_credential_does_not(tmp_path):
    def with_env(profile, secret):
        url = f"postgres://app:{secret}@db/app"
        env = f'{{ AWS_PROFILE = "{profile}", API_TOKEN = "{secret}", TF_VAR_db = "{url}" }}'
        return identity(tmp_path, f'path = "a"\nenv = {env}')

    assert with_env("prod", "one") == with_env("prod", "two") != with_env("staging", "one")


def test_a_root_is_the_same_under_a_star_and_in_a_table_of_its_own(tmp_path):
    for name in "ab":
        (tmp_path / "live" / name).mkdir(parents=True)
        (tmp_path / "live" / name / "main.tf").touch()
    first, second = (identity(tmp_path, 'path = "live/*"', of=f"it/{name}") for name in "ab")
    assert second != first == identity(tmp_path, 'path = "live/a"')


def test_a_service_that_names_nothing_has_none(tmp_path):
    assert identity(tmp_path, "", "service") == ""
