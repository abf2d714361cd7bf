"""Keeping what a chart generates, while a real change beside it is still seen."""

import base64

import pytest
from pydantic import ValidationError

from driftgate_adapters.backends.helm.desired import Merger, Renderings
from driftgate_adapters.backends.helm.generated import Keeper, Versions
from driftgate_adapters.backends.helm.kind import HelmKind
from driftgate_adapters.backends.helm.rendering import Rendering
from driftgate_core.digest import Digester

ONE, TWO, OLD = "kq8Zr2mXw9", "Tb4nV7cLp1", "o1dVa1ue55"


def pem(body):
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("template", "recorded"),
    [
        ("@", "@"),
        ("size=2\npassword=@\n", "size=1\npassword=@\nremoved=1\n"),
        ("redis://app:@/db2", "redis://app:@/db1"),
        ('{"port": 2, "key": "@", "more": 1}', '{"port": 1, "key": "@"}'),
        ("one:\n  key: @\ntwo:\n  key: fixed\n", "two:\n  key: fixed\none:\n  key: @\n"),
    ],
)
@pytest.mark.parametrize("form", [str, encoded])
def test_only_the_generated_part_of_a_text_is_kept(template, recorded, form):
    one, two, kept = (form(template.replace("@", part)) for part in (ONE, TWO, OLD))
    old = form(recorded.replace("@", OLD))
    assert Keeper().keep(Versions(one, two, None, (old,))) == kept


def test_a_certificate_of_another_length_is_kept_whole():
    old = pem("c\nd\ne")
    versions = Versions(f"v2\n{pem('a')}\n", f"v2\n{pem('b')}\n", None, (f"v2\n{old}\n",))
    assert Keeper().keep(versions) == f"v2\n{old}\n"


def test_a_generated_argument_is_found_after_another_was_added():
    one, two = (["--new", f"--token={part}"] for part in (ONE, TWO))
    kept = Keeper().keep(Versions(one, two, None, ([f"--token={OLD}"],)))
    assert kept == ["--new", f"--token={OLD}"]


def item(kind, name, **rest):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **rest}


def desired(chart, recorded, live=None, parts=(ONE, TWO)):
    git, again = (Rendering("shop-1", {}, chart(part), []) for part in parts)
    renderings = Renderings(git, again, None, Rendering("shop-1", {}, recorded, []))
    return Merger(renderings, live or {}, "shop", Digester(b"key", "shop", "prod")).desired()


def test_a_secret_that_was_rotated_by_hand_stays_so():
    def chart(part):
        return [item("Secret", "db", data={"password": encoded(part)})]

    [live] = chart("rotated-by-hand")
    found = desired(chart, chart(OLD), {"secret/db": live})
    assert found.objects == {"secret/db": live} and not found.differing
    assert found.changed_secrets == ["secret/db"]


def test_a_new_use_of_a_generated_value_gets_the_kept_one():
    def chart(part):
        copy = item("ConfigMap", "client", data={"url": f"redis://:{part}@cache"})
        return [copy, item("Secret", "db", data={"password": encoded(part)})]

    found = desired(chart, chart(OLD)[1:])
    assert found.objects["configmap/client"]["data"] == {"url": f"redis://:{OLD}@cache"}


def test_a_value_that_cannot_be_found_again_stops_the_upgrade():
    def chart(part):
        return [item("ConfigMap", "app", data={"ini": f"renamed={part}"})]

    found = desired(chart, [item("ConfigMap", "app", data={"ini": f"token={OLD}"})])
    assert "configmap/app.data.ini" in found.would_rotate


def test_a_secret_that_would_get_a_new_name_and_value_stops_the_upgrade():
    def chart(part, name="renamed"):
        return [item("Secret", name, data={"password": encoded(part)})]

    assert "drops a value of secret/db" in desired(chart, chart(OLD, "db")).would_rotate
    added = desired(chart, [])
    assert added.new_secrets == ["secret/renamed"] and not added.would_rotate


def test_a_generated_name_is_kept_and_a_new_one_is_the_same_in_each_plan():
    def chart(part):
        return [item("Job", f"migrate-{part.lower()}")]

    assert not desired(chart, chart(OLD)).differing
    assert desired(chart, []).masked == desired(chart, [], parts=(TWO, OLD)).masked


def test_a_kept_checksum_changes_only_with_its_configuration():
    def chart(part, size="large"):
        pods = {
            "metadata": {"annotations": {"checksum/config": part.encode().hex() * 2}},
            "spec": {"volumes": [{"configMap": {"name": "app"}}]},
        }
        config = item("ConfigMap", "app", data={"size": size, "token": part})
        return [config, item("Deployment", "web", spec={"template": pods})]

    assert desired(chart, chart(OLD)).objects["deployment/web"] == chart(OLD)[1]
    found = desired(chart, chart(OLD, "small"))
    assert found.objects["deployment/web"] != chart(OLD)[1]
    assert found.differing == {"configmap/app", "deployment/web"}
    assert found.masked == desired(chart, chart(OLD, "small"), parts=(TWO, ONE)).masked


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"values": "prod.yaml"}, "values can't work without chart"),
        ({"grace": "5m"}, "grace can't work without chart"),
        ({"chart": "oci://registry.example/redis"}, "with its version"),
        ({"chart": "./redis", "version": "1.0.0"}, "A folder needs no version"),
        ({"chart": "https://a:b@charts.example/redis", "version": "1"}, "leave the password out"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        HelmKind.model_validate({"kind": "helm", "release": "shop", **keys})
