"""Which running object a finding is about."""

from driftgate_core.model.diagnosis import Inquiry
from driftgate_core.model.finding import Finding
from driftgate_core.model.symptom import Kind

# The labels that name an object, with its kind. An alert's `pod` and `service` come last, as
# they are the exporter's own when the alert is about something else. `job` is a scrape job.
_LABELS = {
    "deployment": "deployment",
    "statefulset": "statefulset",
    "daemonset": "daemonset",
    "job_name": "job",
    "cronjob": "cronjob",
    "workload": "",
    "pod": "pod",
    "service": "service",
}


def inquiry_for(finding: Finding) -> Inquiry | None:
    if finding.kind not in (Kind.SYMPTOM, Kind.ALERT):
        return None
    symptom = finding.symptom
    labels = {key: symptom.labels[key] for key in symptom.labels.keys() - symptom.label_hashes}
    for label, kind in _LABELS.items():
        if name := labels.get(label):
            return Inquiry(f"{kind}/{name}" if kind else name, labels.get("namespace", ""))
    return None
