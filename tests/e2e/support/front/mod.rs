//! Stands in for a ClickHouse server, or for a cluster of two shards, with the real engine behind
//! ClickHouse's own HTTP and native ports. Its users are those in deploy/clickhouse/users.xml.

mod balancer;
mod link;
mod node;

use std::net::TcpListener;

use tokio::runtime::Runtime;

use self::node::Node;
use super::eventually;

pub const USER: &str = "tokenledger";
pub const READ_ONLY_USER: &str = "reader";
/// May do anything.
pub const ADMIN: &str = "admin";
/// Of all three.
pub const PASSWORD: &str = "CANARY p@ss/word";
pub const CLUSTER: &str = "two_shards";

pub struct Front {
    pub url: String,
    _nodes: Vec<Node>,
    /// Runs a cluster's balancer and links.
    _runtime: Option<Runtime>,
}

impl Front {
    /// `database` takes the place of `ledger` in the users' grants. `users` is one more file of them.
    pub fn server(database: &str, users: &str) -> Self {
        let mut node = Node::spawn(database, "<tcp_port>0</tcp_port>", users);
        let url = node.url().expect("the engine exited");
        Self { url, _runtime: None, _nodes: vec![node] }
    }

    pub fn cluster(database: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        // Each node must know the other's port beforehand, and something else may take it first.
        let (nodes, urls) = eventually("two shards", || {
            let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let ports = ports.map(|socket| socket.local_addr().unwrap().port());
            let links = ports.map(|port| link::start(&runtime, port));
            let mut nodes = [(ports[0], [ports[0], links[1]]), (ports[1], [links[0], ports[1]])]
                .map(|(port, all)| Node::spawn(database, &shard(port, all), ""));
            let urls: Option<Vec<_>> = nodes.iter_mut().map(Node::url).collect();
            Some((nodes, urls?))
        });
        Self { url: balancer::start(&runtime, urls), _runtime: Some(runtime), _nodes: nodes.into() }
    }
}

fn shard(port: u16, all: [u16; 2]) -> String {
    let shards = all.map(|port| {
        format!("<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>")
    });
    format!(
        "<tcp_port>{port}</tcp_port>
         <remote_servers><{CLUSTER}><secret>shared</secret>{}</{CLUSTER}></remote_servers>
         <macros><shard>{port}</shard><replica>only</replica></macros>
         <zookeeper><implementation>testkeeper</implementation></zookeeper>",
        shards.concat()
    )
}
