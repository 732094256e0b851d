//! Which of a resource's attributes are the user's own breakdowns.

use heck::ToSnakeCase;

/// What programs and their resource detectors say about themselves. None of it is the user's
/// breakdown, and much of it is private: command lines, paths, addresses, account ids.
const DETECTED_NAMESPACES: &str = "android anthropic app artifact aws azure browser cicd claude \
    claude_code client cloud cloudfoundry code codex container copilot device enduser event \
    exception faas gcp gen_ai github heroku host http installation k8s network oci openai \
    openinference openshift organization os otel process server service session telemetry terminal \
    tokenledger tool traceloop url user user_agent vcs webengine wsl zos";
/// A resource attribute whose name ends in one of these words holds content or a secret.
const PRIVATE_WORDS: &str = "args apikey authorization body cmd command completion content \
    credentials cwd dir directory email error hostname input key message messages output \
    parameters password path prompt prompts response secret text token username";
/// So does one with any of these anywhere in its name.
const SECRET_WORDS: [&str; 8] = [
    "access_key",
    "access_token",
    "api_key",
    "apikey",
    "auth_token",
    "credential",
    "password",
    "secret",
];

pub fn is_users_own(key: &str) -> bool {
    !is_detected(key) && !suggests_content(key)
}

pub fn is_detected(key: &str) -> bool {
    is_listed(DETECTED_NAMESPACES, key.split_once('.').map_or("", |(namespace, _)| namespace))
}

fn suggests_content(key: &str) -> bool {
    let words = key.to_snake_case();
    is_listed(PRIVATE_WORDS, words.rsplit('_').next().unwrap_or_default())
        || SECRET_WORDS.iter().any(|word| words.contains(word))
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|ours| ours.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_users_own_resource_attributes_are_breakdowns() {
        for key in [
            "team",
            "task.id",
            "note",
            "customer_id",
            "Cost-Centre",
            "promptVersion",
            "user",
            "service",
        ] {
            assert!(is_users_own(key), "{key}");
        }
        for key in [
            "host.name",
            "vcs.repository.url.full",
            "process.command_args",
            "User.Email",
            "prompt",
            "system_prompt",
            "API_KEY",
            "file_path",
            "accessToken",
            "systemPrompt",
            "api_key_prod",
            "db.password.old",
        ] {
            assert!(!is_users_own(key), "{key}");
        }
    }

    #[test]
    fn the_recipes_have_the_same_lists() {
        let node = include_str!("../../otel-config/node/resource.cjs");
        let python = include_str!("../../otel-config/python/tokenledger_otel/resource.py");
        for recipe in [node, python] {
            let words = Vec::from_iter(recipe.split(['`', '"']).flat_map(str::split_whitespace));
            for list in [DETECTED_NAMESPACES, PRIVATE_WORDS, &SECRET_WORDS.join(" ")] {
                assert!(words.join(" ").contains(list), "{list}");
            }
        }
    }
}
