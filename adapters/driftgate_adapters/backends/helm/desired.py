"""What git asks of a release, once the values that its chart generates are kept as they are."""

import copy
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from driftgate_adapters.backends.helm import certificates
from driftgate_adapters.backends.helm.generated import Keeper, Versions, key_of
from driftgate_adapters.backends.helm.leftovers import runs
from driftgate_adapters.backends.helm.rendering import Rendering
from driftgate_adapters.backends.kubernetes.objects import Json, dig, name_of, pod_template
from driftgate_core.digest import Digester
from driftgate_core.redaction import SHORT
from driftgate_core.text import some

CONFIG_KINDS = ("ConfigMap", "Secret")
_CHECKSUM = re.compile(r"[0-9a-f]{32,}")


@dataclass(frozen=True, repr=False)
class Renderings:
    git: Rendering
    # See `Versions`.
    again: Rendering
    as_install: Rendering | None
    # None if there is no release.
    recorded: Rendering | None
    # The fields with a salted hash, whose password differs between git and the release.
    outdated_hashes: Sequence[str] = ()

    @property
    def has_same_inputs(self) -> bool:
        old = self.recorded
        return old is not None and (old.chart, old.values) == (self.git.chart, self.git.values)


@dataclass(frozen=True, repr=False)
class Desired:
    """The objects are by address."""

    objects: dict[str, Json]
    # The same, with a placeholder for each value that is generated for the first time.
    masked: dict[str, Json]
    masked_hooks: dict[str, Json]
    # The addresses of the objects and of the hooks that the release has recorded otherwise.
    differing: frozenset[str]
    differing_hooks: frozenset[str]
    # The Secrets whose generated values aren't the recorded ones.
    changed_secrets: list[str]
    # The Secrets that get a generated value for the first time.
    new_secrets: list[str]
    # The generated values, which no card may show.
    private: list[str]
    # Why git can't be applied without replacing a generated value. Empty if it can.
    would_rotate: str


@dataclass(frozen=True)
class Merger:
    renderings: Renderings
    # The live objects that generated values are taken from, by address.
    live: Mapping[str, Json]
    namespace: str
    digest: Digester

    def desired(self) -> Desired:
        keeper, recorded = Keeper(), self._recorded("objects")
        objects = self._merged("objects", keeper, self.live)
        masked = self._merged("objects", Keeper(masks=True), self.live)
        as_recorded = self._merged("objects", Keeper(), {})
        differing = _differing(as_recorded, recorded)
        unrenewed = dict(masked)
        for each in (objects, masked):
            self._renew_checksums(each, {key: masked[key] for key in differing if key in masked})
        # A renewed checksum is a difference too.
        differing |= {key for key, item in masked.items() if item != unrenewed[key]}
        hooks = self._merged("hooks", Keeper(masks=True), {})
        parts = (*keeper.replaced.values(), *keeper.new)
        new_secrets = sorted(
            key for key, item in objects.items() if item["kind"] == "Secret" and item != masked[key]
        )
        rotations = (*self._rotations(keeper), *self._renamed(objects, new_secrets))
        return Desired(
            objects,
            masked,
            hooks,
            differing,
            _differing(hooks, self._recorded("hooks")),
            sorted(key for key in recorded.keys() - differing if objects[key] != as_recorded[key]),
            new_secrets,
            [part for part in parts if len(part) >= SHORT and not self._is_public(part, objects)],
            rotations[0] if rotations else "",
        )

    def _by_address(self, items: Sequence[Json]) -> dict[str, Json]:
        return {key_of(item, self.namespace): item for item in items}

    def _recorded(self, part: str) -> dict[str, Json]:
        return self._by_address(getattr(self.renderings.recorded, part, ()))

    def _merged(self, part: str, keeper: Keeper, live: Mapping[str, Json]) -> dict[str, Json]:
        """Return the objects or the hooks, with their earlier generated values."""
        found = dict(self._versions(part, keeper, live))
        # A new field may use a value that an object further on has kept, so learn those first.
        for versions in found.values():
            keeper.keep(versions)
        keeper.new.clear()
        keeper.unclear.clear()
        return {address: keeper.keep(versions, (address,)) for address, versions in found.items()}

    def _versions(
        self, part: str, keeper: Keeper, live: Mapping[str, Json]
    ) -> Iterator[tuple[str, Versions]]:
        renderings, recorded = self.renderings, self._recorded(part)
        git, again, as_install = (
            self._by_address(self._named(getattr(each, part, []), part, keeper))
            for each in (renderings.git, renderings.again, renderings.as_install)
        )
        for address, item in {**as_install, **git}.items():
            # With new inputs it is an upgrade like any other, except that it spares Secrets.
            spared = renderings.has_same_inputs or item["kind"] == "Secret"
            earlier = tuple(filter(None, [live.get(address), recorded.get(address)]))
            if address not in git:
                if spared and address in recorded:
                    yield address, Versions(recorded[address], None, None, ())
                continue
            only_upgrades_have_it = renderings.as_install and address not in as_install
            if only_upgrades_have_it and renderings.has_same_inputs and address not in recorded:
                continue
            installed = as_install.get(address) if spared else None
            yield address, Versions(item, again.get(address), installed, earlier)

    def _named(self, items: list[Json], part: str, keeper: Keeper) -> list[Json]:
        """Return a rendering's objects, with each generated name replaced by a lasting one."""
        git, again = getattr(self.renderings.git, part), getattr(self.renderings.again, part)
        fixed = self._by_address(git).keys() & self._by_address(again).keys()

        def generated(among: Sequence[Json]) -> list[Json]:
            return [each for each in among if key_of(each, self.namespace) not in fixed]

        unclaimed, names = generated(list(self._recorded(part).values())), {}
        # Helm renders the objects in the same order each time.
        for index, (one, other) in enumerate(zip(generated(git), generated(again), strict=False)):
            if one["kind"] == other["kind"] and name_of(one) != name_of(other):
                same_kind = [each for each in unclaimed if each["kind"] == one["kind"]]
                name = keeper.name_for(one, other, same_kind, self.digest(part, index))
                unclaimed = [each for each in unclaimed if name_of(each) != name]
                names[index] = one["kind"], name
        renamed = {
            id(item): {**item, "metadata": {**item["metadata"], "name": names[index][1]}}
            for index, item in enumerate(generated(items))
            if index in names and item["kind"] == names[index][0]
        }
        return [renamed.get(id(item), item) for item in items]

    def _renew_checksums(self, objects: dict[str, Json], changed: Mapping[str, Json]) -> None:
        """Change the checksums that were kept, where the configuration behind them does change.

        A chart has them so that its pods restart with a new configuration.
        """
        git = self._by_address(self.renderings.git.objects)
        configs = [each for _, each in sorted(changed.items()) if each["kind"] in CONFIG_KINDS]
        for address, item in objects.items():
            spec = json.dumps(pod_template(item).get("spec"))
            used = [each for each in configs if json.dumps(name_of(each)) in spec]
            if not used or address not in git:
                continue
            item = objects[address] = copy.deepcopy(item)
            ours, rendered = (
                dig(pod_template(each), "metadata", "annotations") or {}
                for each in (item, git[address])
            )
            for key, value in ours.items():
                if _CHECKSUM.fullmatch(str(value)) and value != rendered.get(key):
                    ours[key] = self.digest(value, used)

    @staticmethod
    def _is_public(part: str, objects: Mapping[str, Json]) -> bool:
        """Whether it is in a name or on pods, as a checksum or a timestamp is."""
        return any(
            part in address or part in json.dumps(pod_template(item).get("metadata"))
            for address, item in objects.items()
        )

    def _renamed(self, objects: Mapping[str, Json], new_secrets: Sequence[str]) -> Iterator[str]:
        """A secret that goes while another is generated may be the same one, under a new name."""
        for address, old in self._recorded("objects").items() if new_secrets else ():
            staying = dig(objects.get(address), "data") or {}
            if old["kind"] == "Secret" and set(old.get("data") or ()) - set(staying):
                yield f"it drops a value of {address}, and generates one for {new_secrets[0]}"

    def _rotations(self, keeper: Keeper) -> Iterator[str]:
        for field in keeper.unclear:
            yield f"the generated part of {field} can't be told from the rest, so it can't be kept"
        for field in self.renderings.outdated_hashes:
            yield f"{field} has a salted hash, and the kept one may be of another password"
        for rendered, kept in keeper.replaced.items():
            if names := certificates.lacking(rendered, kept):
                yield f"a generated certificate would be kept, and isn't valid for {some(names, 3)}"
        if all(
            any("-----BEGIN" in part for part in each) for each in (keeper.new, keeper.replaced)
        ):
            yield "it adds a certificate, which wouldn't match those that are kept"
        again = self._by_address(self.renderings.again.hooks)
        is_install = self.renderings.recorded is None
        for address, hook in self._by_address(self.renderings.git.hooks).items():
            if not runs(hook, "install" if is_install else "upgrade"):
                continue
            own = Keeper()
            own.keep(Versions(hook, again.get(address), None, ()))
            is_made_anew = any(
                hook.get(key) != again.get(address, hook).get(key) for key in ("data", "binaryData")
            )
            if is_made_anew and address in self.live:
                yield f"its hook {address} would get new generated values"
            elif any(len(part) >= SHORT for part in own.new & keeper.replaced.keys()):
                yield f"its hook {address} would get another value than the one that is kept"


def _differing(one: Mapping[str, Json], other: Mapping[str, Json]) -> frozenset[str]:
    return frozenset(key for key in {*one, *other} if one.get(key) != other.get(key))
