"""What to tell a person about each of Render's keys that an import doesn't carry over."""

from driftgate_bot.importing.model import Category, Gap

_PREVIEWS = "Preview environments aren't carried over."
_REGISTRY = "Registry credentials stay on Render. Sign the host in to the registry."
AUTO_DEPLOY = "A push deploys nothing by itself. Each deploy is proposed and approved."
_SIZE = "Render's plans don't apply. Check that the host has enough CPU, memory and disk."
_STORAGE = "The data uses the host's own disk, which doesn't grow. Check that it has room."
_SCALING = "Nothing adds instances under load."
_DETAILS = {
    "plan": _SIZE,
    "buildPlan": _SIZE,
    "region": "Regions don't apply. It runs wherever the host is.",
    "autoDeploy": AUTO_DEPLOY,
    "autoDeployTrigger": AUTO_DEPLOY,
    "maxInstances": _SCALING,
    "targetCPUPercent": _SCALING,
    "targetMemoryPercent": _SCALING,
    "buildFilter": "Build filters aren't carried over. Every deploy builds.",
    "previews": _PREVIEWS,
    "previewsEnabled": _PREVIEWS,
    "previewsExpireAfterDays": _PREVIEWS,
    "previewPlan": _PREVIEWS,
    "previewValue": _PREVIEWS,
    "previewDiskSizeGB": _PREVIEWS,
    "pullRequestPreviewsEnabled": _PREVIEWS,
    "ipAllowList": "Render's allow list isn't carried over.",
    "routes": "Redirects and rewrites aren't carried over. Add them to the web server.",
    "headers": "Response headers aren't carried over. Add them to the web server.",
    "initialDeployHook": "It isn't run. For a new installation, run it after the first deploy.",
    "afterFirstDeployCommand": "It isn't run. For a new installation, run it once by hand.",
    "registryCredential": _REGISTRY,
    "creds": _REGISTRY,
    "readReplicas": "Read replicas aren't carried over. There is one database server.",
    "highAvailability": "There is no standby. The database is down while its host is.",
    "connectionPool": "No connection pool is set up. Services connect directly.",
    "diskSizeGB": _STORAGE,
    "storageAutoscalingEnabled": _STORAGE,
    "persistenceMode": "It isn't carried over. Check how the store saves its data.",
    "maintenanceMode": "Render's maintenance page isn't carried over.",
    "renderSubdomainPolicy": "There is no onrender.com address after the move.",
    "url": "Its onrender.com address stops working when the service is removed from Render.",
    "environmentId": "Environments aren't kept apart: all go on the one host.",
    "notifyOnFail": "Render's notifications aren't carried over. Failures go to your channels.",
    "networking": "Environments aren't isolated from each other: they share the host.",
    "permissions": "Render's protection isn't carried over. Set approvers in the configuration.",
}
_UNKNOWN = "driftgate has no use for this key here, and left it out. Check whether you need it."


def left_out(subject: str, key: str) -> Gap:
    return Gap(Category.UNSUPPORTED, subject, _DETAILS.get(key, _UNKNOWN))
