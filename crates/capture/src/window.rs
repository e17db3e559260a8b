//! A sliding window over a stream, so that a record can be used where it was read.

use std::io::{self, Read};

const INITIAL_LEN: usize = 256 << 10;

pub(crate) struct Window<R> {
    source: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The stream offset of `start`.
    offset: u64,
}

impl<R: Read> Window<R> {
    pub(crate) fn new(source: R) -> Self {
        Self { source, buffer: vec![0; INITIAL_LEN], start: 0, end: 0, offset: 0 }
    }

    /// Reads until `len` bytes are in view. False means that the stream ended first.
    pub(crate) fn fill(&mut self, len: usize) -> io::Result<bool> {
        if self.end - self.start >= len {
            return Ok(true);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < len {
            self.buffer.resize(len, 0);
        }
        while self.end < len {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => return Ok(false),
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    pub(crate) fn view(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(crate) fn view_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..self.end]
    }

    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn advance(&mut self, len: usize) {
        self.start += len;
        self.offset += len as u64;
    }
}
