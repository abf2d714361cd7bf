"""A mutating admission webhook on loopback, for one test's namespace."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cluster import wait_for


@contextmanager
def mutating_deployments(kube, patch_for):
    """`patch_for` gives the JSON patch for a Deployment that is being written."""
    called = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            review["response"] = {"uid": request["uid"], "allowed": True}
            if request["name"] != "probe" and (patch := patch_for(request["object"])):
                encoded = base64.b64encode(json.dumps(patch).encode()).decode()
                review["response"] |= {"patchType": "JSONPatch", "patch": encoded}
            called.set()
            body = json.dumps(review).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    def is_in_force():
        kube("create deployment probe --image=x --dry-run=server")
        return called.is_set()

    certificate, tls = kube.plane.certificate, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
        hook = {
            "name": "inject.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.name}},
            "rules": [{**rule, "operations": ["CREATE", "UPDATE"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
        }
        path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
        try:
            kube.plane.call("POST", path, {"metadata": {"name": kube.name}, "webhooks": [hook]})
            wait_for(is_in_force)
            yield
        finally:
            server.shutdown()
            kube.plane.call("DELETE", f"{path}/{kube.name}")
