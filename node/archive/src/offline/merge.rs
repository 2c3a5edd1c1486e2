//! Merges streams that each rise by entry. A stream is left untouched until the merge reaches its
//! start, so only the files that overlap are ever open together.

use std::cmp::Reverse;

/// Items, each with its entry's index.
pub type Stream<T> = Box<dyn Iterator<Item = (u64, T)>>;

/// Yields all the items of each entry together.
pub struct Merge<T> {
    /// With their starts, the lowest last.
    waiting: Vec<(u64, Stream<T>)>,
    /// With their next items.
    open: Vec<((u64, T), Stream<T>)>,
}

impl<T> Merge<T> {
    pub fn new(mut streams: Vec<(u64, Stream<T>)>) -> Self {
        streams.sort_by_key(|(start, _)| Reverse(*start));
        Self { waiting: streams, open: Vec::new() }
    }

    fn lowest(&self) -> Option<u64> {
        self.open.iter().map(|((index, _), _)| *index).min()
    }

    fn advance(&mut self, mut stream: Stream<T>) {
        self.open.extend(stream.next().map(|next| (next, stream)));
    }
}

impl<T> Iterator for Merge<T> {
    type Item = (u64, Vec<T>);

    fn next(&mut self) -> Option<Self::Item> {
        while let lowest = self.lowest().unwrap_or(u64::MAX)
            && let Some((_, stream)) = self.waiting.pop_if(|(start, _)| *start <= lowest)
        {
            self.advance(stream);
        }
        let (index, mut items) = (self.lowest()?, Vec::new());
        while let Some(at) = self.open.iter().position(|((next, _), _)| *next == index) {
            let ((_, item), stream) = self.open.swap_remove(at);
            items.push(item);
            self.advance(stream);
        }
        Some((index, items))
    }
}

/// A stream that is made when its first item is asked for.
pub fn lazy<T, I>(make: impl FnOnce() -> I + 'static) -> Stream<T>
where
    I: IntoIterator<Item = (u64, T)> + 'static,
{
    Box::new(std::iter::once_with(make).flatten())
}
