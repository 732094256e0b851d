//! Carries one shard's connections to the other. A server logs it when its peer hangs up during a
//! query, as one does that has read enough, but `clickhouse local` aborts. So a hang-up is held back
//! until the shard has finished answering.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

/// A shard that has sent nothing for this long is waiting for the next query.
const SILENCE: Duration = Duration::from_secs(30);

/// The port that leads to `shard` for as long as `runtime` lasts.
pub fn start(runtime: &Runtime, shard: u16) -> u16 {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((peer, _)) = listener.accept().await {
            tokio::spawn(carry(peer, shard));
        }
    });
    port
}

async fn carry(mut peer: TcpStream, shard: u16) -> std::io::Result<()> {
    let mut shard = TcpStream::connect(("127.0.0.1", shard)).await?;
    peer.set_nodelay(true).and(shard.set_nodelay(true))?;
    let ((mut asked, mut told), (mut from_shard, mut to_shard)) = (peer.split(), shard.split());
    tokio::select! {
        _ = tokio::io::copy(&mut asked, &mut to_shard) => {}
        _ = tokio::io::copy(&mut from_shard, &mut told) => {}
    }
    peer.shutdown().await.ok();
    while tokio::time::timeout(SILENCE, shard.read(&mut [0; 8192])).await?? > 0 {}
    Ok(())
}
