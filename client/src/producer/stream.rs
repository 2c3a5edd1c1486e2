//! Sending a body that is read as it goes.

use tokio::io::AsyncRead;

use super::{Producer, ProducerBuilder, Receipt};
use crate::{Error, Message, Transaction, transaction::Opening};

impl Producer {
    /// Sends a message with this body in place of its own, and waits until it is confirmed. It
    /// follows what was queued before the call. A body that fits goes as an ordinary message; a
    /// larger one goes in chunks, with a few in memory at a time, and is visible only when whole.
    ///
    /// If it is cancelled, the message is stored whole or not at all.
    pub async fn send_stream(
        &self,
        message: impl Into<Message>,
        mut body: impl AsyncRead + Unpin,
    ) -> Result<Receipt, Error> {
        let large = match Opening::read(message.into(), &mut body).await? {
            Opening::Whole(message) => return self.send(message).await?.await,
            Opening::Large(large) => large,
        };
        let newest = self.shared.ledger.lock().newest();
        if let Some(newest) = newest {
            // Its failure is for its confirmation and the next flush to report.
            let _ = newest.await;
        }
        let ProducerBuilder { router, destination, kind, .. } = &self.options;
        let mut transaction = Transaction::new(router.clone());
        transaction.upload((destination, *kind).into(), large, body).await?;
        Ok(transaction.commit().await?[0])
    }
}
