"""A stand-in for a target's diagnoser."""

from dataclasses import replace

from driftgate_core.model.diagnosis import Diagnosis, LogTail, Verdict

LOG_LINE = "panic: no column tax_rate"


class FakeDiagnoser:
    def __init__(self):
        self.asked, self.error = [], None
        self.found = Diagnosis(
            "deployment/web",
            Verdict.UNHEALTHY,
            "Container web keeps crashing.",
            "shop/deployment/web",
            problem="crash loop",
            has_log=True,
        )

    async def __call__(self, inquiry):
        self.asked.append(inquiry)
        if self.error:
            raise self.error
        log = LogTail("web-1", "web", True, (LOG_LINE,)) if inquiry.with_log else None
        return replace(self.found, log=log)


def diagnosing(world):
    world.use("network", diagnoser=(diagnoser := FakeDiagnoser()))
    return diagnoser
