//! Reading statistics, events or connections.

use crate::{Error, connection::Pages};

/// The lines of one of the cluster's logs, oldest first, fetched as they are read.
#[derive(Debug)]
pub struct Log<T> {
    pages: Pages<Vec<T>>,
    page: std::vec::IntoIter<T>,
}

impl<T: Send + 'static> Log<T> {
    pub(super) fn new(pages: Pages<Vec<T>>) -> Self {
        Self { pages, page: Vec::new().into_iter() }
    }

    /// The next line, or `None` after the last. It fails if its node does.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        loop {
            if let Some(line) = self.page.next() {
                return Ok(Some(line));
            }
            let Some(page) = self.pages.next().await? else { return Ok(None) };
            self.page = page.into_iter();
        }
    }
}
