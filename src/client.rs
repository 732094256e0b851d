//! Hands the exporter's crates the settings, and what only the receiver's crates can tell.

use tokenledger_access::AccessStorage;
use tokenledger_exporter::Certificates;
use tokenledger_exporter::client::{Client, OwnLedger, OwnReceiver};

use crate::config::{Context, Privacy, Role};
use crate::ledger::open;
use crate::ledger::store_lock::{self, Running};
use crate::serving::on_this_machine;

impl Context {
    pub fn client(&self) -> Client<'_> {
        let Self { home, settings } = self;
        Client {
            home,
            endpoint: settings.endpoint.clone(),
            protocol: settings.protocol.as_deref(),
            certificates: Certificates {
                ca: settings.ca_cert.clone(),
                client: settings.client_cert.clone(),
                client_key: settings.client_key.clone(),
            },
            claude_dirs: &settings.claude_dirs,
            agents: &settings.agents,
            agent_dirs: &settings.agent_dirs,
            machine: settings.machine.as_deref(),
            is_strict: settings.privacy == Privacy::Strict,
            titles: settings.titles,
            ticket_from_prompt: settings.ticket_from_prompt,
            programs: &settings.programs,
            own_ledger: OwnLedger {
                http: on_this_machine(settings, &settings.http),
                grpc: on_this_machine(settings, &settings.grpc),
                has_tls: settings.tls_cert.is_some(),
                requires_token: settings.require_token,
                is_on_server: open::is_on_server(settings),
                embedded_dir: open::embedded_folder,
                was_ever_opened: store_lock::was_ever_locked,
                has_issued: |home, token| {
                    AccessStorage::tokens(&home.data, token)
                        .is_ok_and(|(holder, _)| holder.is_some())
                },
                receiver: match settings.role {
                    Role::Watcher => |home| store_lock::running(home).map(own_receiver),
                    _ => |home| store_lock::lasting(home).map(own_receiver),
                },
            },
        }
    }
}

fn own_receiver(running: Running) -> OwnReceiver {
    let Running { addresses, local, has_tls, requires_token, .. } = running;
    OwnReceiver {
        http: addresses.http,
        local: local.http,
        token: local.token,
        has_tls,
        requires_token,
    }
}
