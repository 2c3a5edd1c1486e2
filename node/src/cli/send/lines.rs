//! Splits input into lines of bounded length, whatever their encoding.

use std::io;

use holdfast_client::units::format_size;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const READ_BYTES: usize = 256 << 10;

pub struct Lines<R> {
    input: BufReader<R>,
    limit_bytes: usize,
    line: Vec<u8>,
    /// That of the latest line, counted from 1.
    pub number: u64,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(input: R, limit_bytes: usize) -> Self {
        Self {
            input: BufReader::with_capacity(READ_BYTES, input),
            limit_bytes,
            line: Vec::new(),
            number: 0,
        }
    }

    /// The next line, less its LF or CRLF and, in the first, a byte-order mark.
    pub async fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.line.clear();
        self.number += 1;
        let longest = self.limit_bytes + BYTE_ORDER_MARK.len() + b"\r\n".len();
        (&mut self.input).take(longest as u64).read_until(b'\n', &mut self.line).await?;
        let mut line = self.line.as_slice();
        if self.number == 1 {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if line.is_empty() {
            return Ok(None);
        }
        line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        if line.len() > self.limit_bytes {
            let limit = format_size(self.limit_bytes as u64);
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("the line is too large: the limit is {limit}"),
            ));
        }
        Ok(Some(line))
    }

    /// After a line that was too large: what has been read of it, and the input that has the rest.
    pub fn unfinished(&mut self) -> (&[u8], &mut BufReader<R>) {
        let marked = self.line.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.number == 1);
        (marked.unwrap_or(&self.line), &mut self.input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn split(input: impl AsyncRead + Unpin) -> io::Result<Vec<Vec<u8>>> {
        let (mut lines, mut all) = (Lines::new(input, 4), Vec::new());
        while let Some(line) = lines.next().await? {
            all.push(line.to_vec());
        }
        Ok(all)
    }

    #[tokio::test]
    async fn a_line_loses_its_ending_and_a_leading_mark_but_nothing_else() {
        let input: &[u8] = b"\xef\xbb\xbffull\r\n\n \xff\r\r\n\xef\xbb\xbf\nlast";
        let expected: [&[u8]; 5] = [b"full", b"", b" \xff\r", b"\xef\xbb\xbf", b"last"];
        assert_eq!(split(input).await.unwrap(), expected);
        assert!(split(BYTE_ORDER_MARK).await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn an_endless_line_is_refused_at_the_limit() {
        assert!(
            split(tokio::io::repeat(b'x')).await.unwrap_err().to_string().contains("too large")
        );
    }
}
