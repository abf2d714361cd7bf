"""What a chart generates neither hides a real change nor passes for one."""

from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from driftgate_adapters.backends.helm.generated import Keeper, Versions
from tests.backends.test_helm_generated import OLD, ONE, TWO, desired, encoded, item
from tests.backends.test_helm_git import Chart
from tests.support.world import ANA


def certificate_for(*names):
    key, nobody, day = Ed25519PrivateKey.generate(), x509.Name([]), datetime(2030, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(nobody, nobody, key.public_key(), 1, day, day)
    wanted = x509.SubjectAlternativeName(map(x509.DNSName, names))
    signed = builder.add_extension(wanted, critical=False).sign(key, None)
    return signed.public_bytes(Encoding.PEM).decode()


def test_a_line_that_only_an_install_has_hides_no_other_line():
    def text(size, token, first=""):
        return f"token={token}\n{first}port=80\nsize={size}\n"

    def kept(size):
        install = text(size, "th1rdOne77", "bootstrap=true\n")
        return Keeper().keep(Versions(text(size, ONE), text(size, TWO), install, (recorded,)))

    recorded = text("small", OLD, "bootstrap=true\n")
    assert kept("small") == recorded
    assert "size=large" in kept("large") and f"token={OLD}" in kept("large")


def test_a_path_with_a_generated_end_is_not_taken_for_base64():
    one, two = (f"backups/staging/{part}" for part in (ONE, TWO))
    keeper = Keeper()
    assert "staging" in keeper.keep(Versions(one, two, None, (f"backups/prod/{OLD}",)))


def test_a_kept_certificate_must_have_the_names_that_git_asks_for():
    def chart(pem):
        return [item("Secret", "tls", data={"tls.crt": encoded(pem)})]

    def obstacle(*names):
        parts = (certificate_for(*names), certificate_for(*names))
        return desired(chart, chart(certificate_for("shop.test")), parts=parts).would_rotate

    assert not obstacle("shop.test")
    assert "pay.test" in obstacle("shop.test", "pay.test")


DICE = "\n".join(f'  die{number}: "{{{{ randInt 0 2 }}}}"' for number in range(30))
CHART = f"""
apiVersion: v1
kind: ConfigMap
metadata: {{name: dice}}
data:
  digit: "{{{{ randNumeric 1 }}}}"
{DICE}
---
apiVersion: v1
kind: Secret
metadata: {{name: users}}
data:
  auth: {{{{ htpasswd "admin" .Values.given | b64enc }}}}
  robot: {{{{ htpasswd "robot" (randAlphaNum 20) | b64enc }}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: dumps, annotations: {{helm.sh/hook: "pre-install,pre-upgrade"}}}}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}
"""


@pytest.mark.slow
async def test_small_random_values_salted_hashes_and_a_hook_with_data(kube, watch_cluster):
    chart = Chart(kube, 3, CHART).by_hand()
    world = await watch_cluster("", chart.target)
    untouched = (await world.scan()).result
    values = chart.values.read_text()

    chart.values.write_text(values.replace("small", "large"))
    plan = (await world.scan()).survey.plan
    chart.values.write_text(values.replace("from-git-4f9a1c77", "new-password-90ab"))
    survey = (await world.scan()).survey

    assert (untouched, plan.envelope.reversibility, survey.plan) == ("clean", "irreversible", None)
    assert "persistentvolumeclaim/dumps" in plan.caution
    assert "secret/users" in survey.unmanaged[0].note
    assert b"new-password-90ab" not in world.stored_bytes()
    # With no upgrade to offer, `accept` still reads the values, and writes no password.
    answer = await world.say(ANA, "accept release/shop")
    said = str(answer.refusal or answer.data)
    assert "go into secret/users" in said and "from-git-4f9a1c77" not in said
