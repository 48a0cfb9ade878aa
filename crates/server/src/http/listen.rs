//! Connections, from the first to the drain.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Extension;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tower_layer::Layer;

use super::guard::Local;
use crate::{Service, SetupError, webhook::Herald};

/// More wait in the system's queue.
const MOST_CONNECTIONS: usize = 16_384;
/// How long a connection may take over a request's head, or stand idle before it.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// The most that is buffered for one connection, either way.
const BUFFER_BYTES: usize = 32 << 10;
/// How long the last responses have to leave.
const FAREWELL: Duration = Duration::from_secs(2);
/// A failure to accept, such as for lack of descriptors, would otherwise repeat at once.
const RESPITE: Duration = Duration::from_millis(100);

impl Service {
    /// Goes on with the runs that were cut off, tells `ready` how many, and serves HTTP until `stop`
    /// ends. Then it drains.
    pub async fn serve_http(
        &self,
        listener: TcpListener,
        ready: impl FnOnce(usize),
        stop: impl Future<Output = ()>,
    ) -> Result<(), SetupError> {
        let (_lease, heralds) = (self.lease()?, Herald::all(self)?);
        ready(self.round().await.map_err(|refusal| SetupError(refusal.message))?);
        tokio::spawn(self.clone().keep());
        heralds.into_iter().for_each(|herald| drop(tokio::spawn(herald.serve())));

        let (router, connections) = (super::router(self), GracefulShutdown::new());
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(BUFFER_BYTES);
        // Connections are taken during the drain too: callers still want results, and probes an answer.
        let mut drained = pin!(async {
            stop.await;
            self.drain(self.options.drain).await;
        });
        loop {
            let next = async { (room.clone().acquire_owned().await, listener.accept().await) };
            let (place, accepted) = tokio::select! {
                () = &mut drained => break,
                next = next => next,
            };
            let Ok((local, stream)) = accepted.and_then(|(it, _)| Ok((it.local_addr()?, it)))
            else {
                sleep(RESPITE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let routes =
                TowerToHyperService::new(Extension(Local(local.ip())).layer(router.clone()));
            let connection = connections.watch(http.serve_connection(TokioIo::new(stream), routes));
            tokio::spawn(async move { (connection.await, place) });
        }
        drop(listener);
        let _ = timeout(FAREWELL, connections.shutdown()).await;
        Ok(())
    }
}
