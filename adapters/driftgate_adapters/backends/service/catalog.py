"""The operations that a service can offer."""

from driftgate_core.model.catalog import CatalogAction, Parameter
from driftgate_core.model.envelope import Envelope, Impact, Reversibility
from driftgate_core.text import some

PARTS = ("converge", "deploy", "migrate-database", "dns")
_RECOVERABLE = Envelope(Reversibility.RECOVERABLE, Impact.SERVICE)
_REF = Parameter("ref", "a branch, a tag or a commit", "main", r"[\w./+@-]+", any_case=False)
_BACKUP = Parameter(
    "backup",
    "the start of a backup's name or hash, or “list” to see them",
    "list",
    r"[\w.:-]+",
    required=False,
)
_HOST = Parameter("host", "one of its hosts", "web1", r"[\w.:-]+", required=False)

DEPLOY = CatalogAction(
    "deploy",
    "Builds a commit and switches to it host by host. It rolls back if the checks fail.",
    _RECOVERABLE,
    (_REF,),
    stands_alone=True,
)
ROLLBACK = CatalogAction(
    "rollback",
    "Goes back to the release before, or to another that is retained.",
    _RECOVERABLE,
    (Parameter("release", "a release's name or commit", "3f2a1c9", r"[\w.-]+", required=False),),
)
RESTART = CatalogAction(
    "restart",
    "Restarts it host by host, behind the checks.",
    Envelope(Reversibility.SELF_HEALING, Impact.SERVICE),
    (_HOST,),
)
UNDRAIN = CatalogAction(
    "undrain",
    "Puts the hosts that a run left drained back in the load balancer, if they are healthy.",
    Envelope(Reversibility.SELF_HEALING, Impact.SERVICE),
    (_HOST,),
    stands_alone=True,
)
BACKUP = CatalogAction(
    "backup",
    "Dumps its database, with a checksum and hashes of its contents.",
    Envelope(Reversibility.LOSSLESS, Impact.ONE),
)
VERIFY_BACKUP = CatalogAction(
    "verify-backup",
    "Restores a backup, by default the newest, into a scratch database and compares the contents.",
    Envelope(Reversibility.LOSSLESS, Impact.ONE),
    (_BACKUP,),
)
RESTORE = CatalogAction(
    "restore",
    "Restores a backup, by default the newest proven one. Overwriting any data takes break-glass.",
    _RECOVERABLE,
    (_BACKUP,),
    stands_alone=True,
)
MIGRATE = CatalogAction(
    "migrate-database",
    "Copies the source database into its own. Overwriting any data takes break-glass.",
    _RECOVERABLE,
    stands_alone=True,
)
CUTOVER = CatalogAction(
    "cutover",
    "Converges, deploys, copies the data, then proves the DNS change. Approve each part, or once.",
    _RECOVERABLE,
    (
        _REF,
        Parameter("approve", "once or each", "once", ("once", "each"), required=False),
        Parameter("start", f"one of {some(PARTS)}", "dns", PARTS, required=False),
        Parameter("wait", "0 to 240 minutes, for DNS", "30", range(241), required=False),
    ),
    stands_alone=True,
)


def converge(playbooks: tuple[str, ...]) -> CatalogAction:
    first, only = next(iter(playbooks), ""), len(playbooks) == 1
    which = Parameter(
        "playbook",
        f"one of {some(playbooks, 10)}",
        first,
        playbooks,
        required=not only,
        default=first if only else None,
    )
    summary = "Runs one of its playbooks, with the check-mode diff as the plan."
    return CatalogAction("converge", summary, _RECOVERABLE, (which,), stands_alone=True)
