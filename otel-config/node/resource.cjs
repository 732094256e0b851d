// Which of a resource's attributes the receiver reads. No other is written to disk.
"use strict";

/** @param {string} text */
const words = (text) => text.trim().split(/\s+/);

const READ = words(`
  deployment.environment deployment.environment.name enduser.id gen_ai.agent.name host.name service.name
  service.version vcs.repository.name`);
const DETECTED_NAMESPACES = words(`
  android anthropic app artifact aws azure browser cicd claude claude_code client cloud cloudfoundry
  code codex container copilot device enduser event exception faas gcp gen_ai github heroku host http
  installation k8s network oci openai openinference openshift organization os otel process server
  service session telemetry terminal tokenledger tool traceloop url user user_agent vcs webengine wsl
  zos`);
const PRIVATE_WORDS = words(`
  args apikey authorization body cmd command completion content credentials cwd dir directory email
  error hostname input key message messages output parameters password path prompt prompts response
  secret text token username`);
const SECRET_WORDS = words(`access_key access_token api_key apikey auth_token credential password secret`);

/** @param {string} key */
function isRead(key) {
  if (key.startsWith("tokenledger.") || READ.includes(key)) return true;
  const parts = key.replace(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z])/g, "$1$3_$2$4").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  return !(
    (key.includes(".") && DETECTED_NAMESPACES.includes(key.toLowerCase().split(".")[0])) ||
    PRIVATE_WORDS.includes(parts.at(-1) ?? "") ||
    SECRET_WORDS.some((word) => parts.join("_").includes(word))
  );
}

module.exports = { isRead };
