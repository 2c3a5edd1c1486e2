//! Who is calling. A connection enters the connection log with its first call that does anything,
//! so that health checks and clients' searches for the leader leave no trace.

use std::{
    io,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use holdfast_broker::{Broker, Connection};
use holdfast_client::proto::{CLIENT_KEY, Code, Failure, REQUEST_ID_KEY};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tonic::{Request, transport::server::Connected};

use crate::Api;

/// The most of a client's own name that is kept: it is stored with every run that it touches.
const NAME_CHARACTERS: usize = 64;

pub struct Caller {
    address: String,
    connection: OnceLock<Connection>,
}

impl Api {
    /// The broker, acting in the caller's name, and the request.
    pub(crate) fn call<T>(&self, request: Request<T>) -> (Broker, T) {
        let connect = |caller: &Caller| {
            let name = request.metadata().get(CLIENT_KEY).and_then(|name| name.to_str().ok());
            let client = name.map_or(caller.address.clone(), |name| {
                format!("{name:.NAME_CHARACTERS$} ({})", caller.address)
            });
            self.0.connect(&client, "gRPC")
        };
        let caller = request.extensions().get::<Arc<Caller>>();
        let broker = caller
            .map_or(&self.0, |caller| caller.connection.get_or_init(|| connect(caller)).broker());
        (broker.clone(), request.into_inner())
    }

    /// The same for a change, with the id that makes it safe to repeat; 0 if it has none.
    pub(crate) fn change<T>(&self, request: Request<T>) -> Result<(Broker, T, u64), Failure> {
        let id = match request.metadata().get(REQUEST_ID_KEY) {
            None => 0,
            Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(|| {
                Failure::new(
                    Code::Invalid,
                    format!("{REQUEST_ID_KEY} must be a decimal number of at most 64 bits"),
                )
            })?,
        };
        let (broker, request) = self.call(request);
        Ok((broker, request, id))
    }
}

/// A TCP stream that gives each of its requests the same [`Caller`].
pub struct Socket(TcpStream, Arc<Caller>);

impl From<TcpStream> for Socket {
    fn from(stream: TcpStream) -> Self {
        let address = stream.peer_addr().map(|address| address.to_string()).unwrap_or_default();
        Self(stream, Arc::new(Caller { address, connection: OnceLock::new() }))
    }
}

impl Connected for Socket {
    type ConnectInfo = Arc<Caller>;

    fn connect_info(&self) -> Arc<Caller> {
        self.1.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
