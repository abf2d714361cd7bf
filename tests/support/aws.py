"""An empty AWS account in moto, on loopback."""

import json
import subprocess
import textwrap
from contextlib import asynccontextmanager

from tests.support import processes, programs

_PRELUDE = """
import boto3, json
ec2, iam, logs, s3, ssm = map(boto3.client, ["ec2", "iam", "logs", "s3", "ssm"])

def group(name):
    return next(it for it in ec2.describe_security_groups()["SecurityGroups"] if it["GroupName"] == name)

def open_port(name, port, cidr="0.0.0.0/0"):
    ec2.authorize_security_group_ingress(
        GroupId=group(name)["GroupId"], IpProtocol="tcp", FromPort=port, ToPort=port, CidrIp=cidr)

def rules(name):
    every = group(name)["IpPermissions"]
    return sorted(f"{it['FromPort']} {each['CidrIp']}" for it in every for each in it["IpRanges"])
"""  # noqa: E501


class Account:
    def do(self, script):
        """Run boto3 calls, as someone at the console. boto3 is installed only beside moto."""
        argv = [programs.program("python", "moto"), "-c", _PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(argv, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, expression):
        return json.loads(self.do(f"print(json.dumps({expression}))"))


@asynccontextmanager
async def open_account(monkeypatch):
    port = processes.free_port()
    endpoint = f"http://127.0.0.1:{port}"
    for name, value in {
        "ENDPOINT_URL": endpoint,
        # As a real one does, it has its account in it: moto's own, 123456789012.
        "ACCESS_KEY_ID": "AKIARZPUZDIKJEXAMPLE",
        "SECRET_ACCESS_KEY": "testing",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "CONFIG_FILE": "/dev/null",
        "SHARED_CREDENTIALS_FILE": "/dev/null",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
    # S3 Control puts the account before the endpoint's host. As a proxy, moto gets those calls too.
    monkeypatch.setenv("TF_VAR_proxy", endpoint)
    argv = [programs.program("moto_server", "moto"), "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as server:  # noqa: ASYNC220
        try:
            await processes.answers(f"{endpoint}/moto-api/", 200)
            yield Account()
        finally:
            server.terminate()


PROVIDER = """
variable "proxy" {}
provider "aws" {
  s3_use_path_style = true
  http_proxy        = var.proxy
}
"""
