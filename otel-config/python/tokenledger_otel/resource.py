"""Which of a resource's attributes the receiver reads. No other is written to disk."""

from __future__ import annotations

import re

READ = """
    deployment.environment deployment.environment.name enduser.id gen_ai.agent.name host.name
    service.name service.version vcs.repository.name
"""
DETECTED_NAMESPACES = """
    android anthropic app artifact aws azure browser cicd claude claude_code client cloud cloudfoundry
    code codex container copilot device enduser event exception faas gcp gen_ai github heroku host http
    installation k8s network oci openai openinference openshift organization os otel process server
    service session telemetry terminal tokenledger tool traceloop url user user_agent vcs webengine wsl
    zos
"""
PRIVATE_WORDS = """
    args apikey authorization body cmd command completion content credentials cwd dir directory email
    error hostname input key message messages output parameters password path prompt prompts response
    secret text token username
"""
SECRET_WORDS = "access_key access_token api_key apikey auth_token credential password secret"


def is_read(key: str) -> bool:
    if key.startswith("tokenledger.") or key in READ.split():
        return True
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", key)
    parts = re.findall(r"[^\W_]+", spaced.lower())
    return not (
        ("." in key and key.lower().split(".")[0] in DETECTED_NAMESPACES.split())
        or any(part in PRIVATE_WORDS.split() for part in parts[-1:])
        or any(word in "_".join(parts) for word in SECRET_WORDS.split())
    )
