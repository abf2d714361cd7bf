"""Made-up plans in the shapes that other releases of Terraform write, from 0.12 on."""

NULL = "registry.terraform.io/hashicorp/null"
VALUES = {"id": "7", "triggers": {"size": "small"}}
CONSTANT = {"triggers": {"constant_value": {"size": "small"}}}
NO_SECRETS = {"before_sensitive": False, "after_sensitive": {"triggers": {}}}


def entry(name, *actions, module="", index=None, provider=NULL, mode="managed", **change):
    """One of `resource_changes`. With no actions it is created."""
    address = f"data.null_resource.{name}" if mode == "data" else f"null_resource.{name}"
    placed = {}
    if module:
        address, placed["module_address"] = f"{module}.{address}", module
    if index is not None:
        address += f'["{index}"]' if isinstance(index, str) else f"[{index}]"
        placed["index"] = index
    actions = list(actions or ["create"])
    sides = {"before": None, "after": {"triggers": {"size": "small"}}}
    sides["after_unknown"] = {"id": True, "triggers": {}}
    if actions not in (["create"], ["read"]):
        sides["before"] = VALUES
    if actions == ["no-op"]:
        sides |= {"after": VALUES, "after_unknown": {}}
    return {
        "address": address,
        **placed,
        "mode": mode,
        "type": "null_resource",
        "name": name,
        "provider_name": provider,
        "change": {"actions": actions, **sides, **change},
    }


def block(name, **parts):
    """A resource in the plan's `configuration`."""
    names = {"address": f"null_resource.{name}", "type": "null_resource", "name": name}
    return {**names, "mode": "managed", "provider_config_key": "null", "schema_version": 0, **parts}


def calling(name, module, **parts):
    return {"module_calls": {name: {"source": f"./{name}", "module": module, **parts}}}


def _state(entries, side):
    """The root module's own resources, as `planned_values` and `prior_state` list them."""
    resources = [
        {key: each[key] for key in each.keys() - {"change", "previous_address", "action_reason"}}
        | {"schema_version": 0, "values": each["change"][side]}
        for each in entries
        if each["change"][side] and "module_address" not in each
    ]
    return {"root_module": {"resources": resources} if resources else {}}


def plan(format_version, release, entries, code, providers=None, **parts):
    """Empty parts are left out, as Terraform leaves them out."""
    found = {
        "format_version": format_version,
        "terraform_version": release,
        "planned_values": _state(entries, "after"),
        "resource_changes": entries,
        "configuration": {"root_module": code},
        **parts,
    }
    if providers:
        found["configuration"]["provider_config"] = providers
    if any(each["change"]["before"] for each in entries):
        found["prior_state"] = {"format_version": "0.1", "values": _state(entries, "before")}
    return {key: value for key, value in found.items() if value}


def early(entries, code, **parts):
    """Terraform 0.12 gives a provider's short name, and marks nothing as sensitive."""
    entries = [each | {"provider_name": "null"} for each in entries]
    return plan("0.1", "0.12.31", entries, code, **parts)


def recent(entries, code, **parts):
    return plan("1.2", "1.14.0", entries, code, timestamp="2025-01-07T02:00:00Z", **parts)


def output(action, before, after, **marks):
    return {"actions": [action], "before": before, "after": after, "after_unknown": False, **marks}


def site(*actions, **marks):
    """Five instances: one alone, three from a count, and one in a module."""
    return [
        entry("web", *actions, **marks),
        *(entry("worker", *actions, index=number, **marks) for number in range(3)),
        entry("web", *actions, module="module.edge", **marks),
    ]


SITE = {
    "resources": [
        block("web", expressions=CONSTANT, provisioners=[{"type": "local-exec"}]),
        block(
            "worker",
            expressions={"triggers": {"references": ["null_resource.web", "var.size"]}},
            count_expression={"constant_value": 3},
        ),
    ],
    **calling(
        "edge",
        {"resources": [block("web", provider_config_key="edge:null")], "variables": {"size": {}}},
        expressions={"size": {"constant_value": "small"}},
    ),
    "outputs": {"ports": {"expression": {"constant_value": [80, 443]}}},
    "variables": {"size": {"default": "small"}, "limits": {"default": {"cpu": 2}}},
}
SITE_PARTS = {
    "variables": {"size": {"value": "small"}, "limits": {"value": {"cpu": 2}}},
    "providers": {
        "null": {"name": "null", "version_constraint": "~> 3.0"},
        "aws.backup": {
            "name": "aws",
            "alias": "backup",
            "expressions": {"region": {"constant_value": "eu-north-1"}},
        },
    },
}
NEW_OUTPUTS = {"ports": output("create", None, [80, 443])}
UNKNOWN_OUTPUTS = {"web": {"actions": ["create"], "before": None, "after_unknown": True}}
SAME_OUTPUTS = {"ports": output("no-op", [80, 443], [80, 443])}
WEB = {"resources": [block("web", expressions=CONSTANT)]}
READ = entry("lookup", "read", mode="data")
CHECK = {
    "address": {
        "kind": "resource",
        "mode": "managed",
        "type": "null_resource",
        "name": "web",
        "module": "module.pages",
        "to_display": "module.pages.null_resource.web",
    },
    "status": "pass",
    "instances": [
        {"address": {"to_display": 'module.pages.null_resource.web["a.html"]'}, "status": "pass"}
    ],
}
INVOCATION = {
    "address": "action.cache_flush.all",
    "type": "cache_flush",
    "name": "all",
    "provider_name": "example.com/acme/cache",
    "config_values": {"paths": "/*", "zone": None},
    "config_sensitive": {},
    "config_unknown": {},
    "invoke_action_trigger": {},
}


def _site_in(format_version, release, **parts):
    outputs = NEW_OUTPUTS | UNKNOWN_OUTPUTS
    entries = site(**NO_SECRETS)
    return plan(
        format_version, release, entries, SITE, output_changes=outputs, **SITE_PARTS, **parts
    )


# Each plan, and how many changes of each kind it has.
SAMPLES = {
    "format 0.1": (
        early([READ, *site()], SITE, output_changes=NEW_OUTPUTS | UNKNOWN_OUTPUTS, **SITE_PARTS),
        {"create": 5},
    ),
    "format 0.2": (_site_in("0.2", "1.0.11"), {"create": 5}),
    "format 1.0": (_site_in("1.0", "1.1.0-dev"), {"create": 5}),
    "format 1.1": (
        _site_in(
            "1.1",
            "1.2.0-rc1",
            relevant_attributes=[{"resource": "null_resource.web", "attribute": ["id"]}],
        ),
        {"create": 5},
    ),
    "no release named, and sensitive values": (
        plan(
            "0.1",
            None,
            [entry("web", before_sensitive=False, after_sensitive={"triggers": True})],
            WEB | {"variables": {"pin": {"default": "8642", "sensitive": True}}},
            variables={"pin": {"value": "8642"}},
            output_changes={
                "pin": output("create", None, "8642", before_sensitive=True, after_sensitive=True)
            },
            prior_state={
                "format_version": "0.1",
                "values": {
                    "outputs": {"pin": {"sensitive": True, "value": "8642"}},
                    "root_module": {},
                },
            },
        ),
        {"create": 1},
    ),
    "nothing changes": (
        early(site("no-op"), SITE, output_changes=SAME_OUTPUTS, **SITE_PARTS),
        {},
    ),
    "only outputs change": (
        early(site("no-op"), SITE, output_changes=NEW_OUTPUTS, **SITE_PARTS),
        {"create": 1},
    ),
    "a module with depends_on": (
        plan(
            "0.1",
            "0.13.7",
            [
                entry("lookup", "read", mode="data", module="module.edge"),
                entry("web", module="module.edge"),
                entry("web"),
            ],
            WEB | calling("edge", WEB, depends_on=["null_resource.web"]),
        ),
        {"create": 2},
    ),
    "a resource with depends_on": (
        early(
            [entry("web", "no-op"), entry("proxy", "delete", "create")],
            {"resources": [block("web"), block("proxy", depends_on=["null_resource.web"])]},
        ),
        {"replace": 1},
    ),
    "an output with depends_on": (
        early(
            [entry("web"), entry("proxy")],
            {
                "resources": [block("web"), block("proxy")],
                "outputs": {
                    "web": {
                        "expression": {"references": ["null_resource.web"]},
                        "depends_on": ["null_resource.proxy"],
                    }
                },
            },
            output_changes=UNKNOWN_OUTPUTS,
        ),
        {"create": 2},
    ),
    "a module in a module": (
        early([entry("web", module="module.eu.module.edge")], calling("eu", calling("edge", WEB))),
        {"create": 1},
    ),
    "a module from a registry": (
        early(
            [entry("web", module="module.edge")],
            calling("edge", WEB, source="acme/edge/null", version_constraint="~> 2.1"),
        ),
        {"create": 1},
    ),
    "a provider with a version": (
        early([entry("web")], WEB, providers=SITE_PARTS["providers"]),
        {"create": 1},
    ),
    "a null in the code": (
        early(
            [entry("web", after={"triggers": None}, after_unknown={"id": True})],
            {
                "resources": [
                    block("web", expressions={"triggers": {"constant_value": {"a": None}}})
                ]
            },
        ),
        {"create": 1},
    ),
    "nested blocks": (
        early(
            [
                entry(
                    "web",
                    after={"disk": [{"path": "/data", "keep": True}], "rules": [], "tags": None},
                    after_unknown={"id": True, "disk": [{"size": True}], "rules": []},
                )
            ],
            {
                "resources": [
                    block("web", expressions={"disk": [{"path": {"references": ["var.at"]}}]})
                ]
            },
            variables={"at": {"value": "/data"}},
        ),
        {"create": 1},
    ),
    "a fraction": (
        recent(
            [entry("web", after={"weight": 0.75}, after_unknown={})],
            {"resources": [block("web", expressions={"weight": {"constant_value": 0.75}})]},
        ),
        {"create": 1},
    ),
    "a tainted resource": (
        recent(
            [entry("web", "delete", "create") | {"action_reason": "replace_because_tainted"}],
            WEB,
            complete=True,
        ),
        {"replace": 1},
    ),
    "a moved block": (
        recent([entry("web", "no-op") | {"previous_address": "null_resource.site"}], WEB),
        {"move": 1},
    ),
    "an import by identity": (
        recent(
            [
                entry(
                    "web",
                    "update",
                    before={"id": "7", "triggers": None},
                    after=VALUES,
                    after_unknown={},
                    importing={"identity": {"id": "7"}},
                    before_identity={"id": "7"},
                    after_identity={"id": "7"},
                )
            ],
            WEB,
        ),
        {"update": 1},
    ),
    "checks on a for_each": (
        recent(
            [entry("web", module="module.pages", index=it) for it in ("a.html", "b.html")],
            calling(
                "pages",
                {"resources": [block("web", for_each_expression={"references": ["var.names"]})]},
                expressions={"names": {"constant_value": ["a.html", "b.html"]}},
            ),
            checks=[CHECK],
        ),
        {"create": 2},
    ),
    "an action and no resource": (
        recent([], {}, complete=True, action_invocations=[INVOCATION]),
        {"invoke": 1},
    ),
}
