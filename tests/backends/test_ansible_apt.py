"""Refreshing apt's package lists is no drift, though check mode calls it a change."""

import pytest

from tests.support.playbooks import Playbook, look, watching

# The real module needs Debian and root. This answers as it does in check mode.
APT = """
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        args = {"package": None, "upgrade": None, "deb": None, **self._task.args}
        return {"changed": True, "cache_updated": True, "invocation": {"module_args": args}}
"""


@pytest.mark.slow
async def test_only_a_refresh_that_does_more_is_a_finding(make_world, tmp_path):
    book = Playbook(tmp_path / "book").write(APT, "action_plugins/apt.py")
    book.play("""
        - {name: Refresh, apt: {update_cache: true}}
        - {name: Install, apt: {update_cache: true, package: [git]}}
        - {name: Upgrade, apt: {update_cache: true, upgrade: dist}}
        - when: from_source | default(false)
          block:
            - {raw: git --version, check_mode: false, changed_when: false, register: version}
            - {name: Build, raw: make, when: version.rc != 0}
    """)
    survey = await look(await watching(make_world, book))
    assert list(survey.plan.addresses) == ["web1: Install", "web1: Upgrade"]
    # A probe that is switched off stays so after a change, and so do the steps that follow it.
    assert not survey.gaps
