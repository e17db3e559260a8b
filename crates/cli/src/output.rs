//! Where results go: standard output, JSON lines, files that appear whole or not at all, and colour.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
pub use bpfv_driver::text::{printable, printable_lines, thousands};
use tempfile::TempPath;

use crate::status::About;

/// Buffered standard output. Flush it at the end and pass on its errors: a closed pipe is then quiet.
pub fn stdout() -> BufWriter<io::Stdout> {
    BufWriter::new(io::stdout())
}

/// Buffered standard output for a command whose exit status is its verdict. If the reader goes
/// away, the rest is discarded and the command carries on, so that its status stays true.
pub struct VerdictStream(Option<BufWriter<io::Stdout>>);

impl Default for VerdictStream {
    fn default() -> VerdictStream {
        VerdictStream(Some(stdout()))
    }
}

impl VerdictStream {
    fn attempt(
        &mut self,
        action: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.0.as_mut().map_or(Ok(()), action) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.0 = None;
                Ok(())
            }
            other => other.map_err(|error| io::Error::new(error.kind(), format!("standard output: {error}"))),
        }
    }
}

impl Write for VerdictStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(data)).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush)
    }
}

/// Writes a value as one line of JSON.
pub fn json_line(out: &mut (impl Write + ?Sized), value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = serde_json::to_string(value)?;
    // JSON lets these through, but a terminal acts on them.
    let is_active = |c: char| c >= '\x7f' && c.is_control();
    if line.contains(is_active) {
        line = line
            .chars()
            .map(|c| if is_active(c) { format!("\\u{:04x}", c as u32) } else { c.into() })
            .collect();
    }
    writeln!(out, "{}", line.replace("##[", "#\\u0023["))
}

/// A file that takes its place only when it is [finished](OutputFile::finish). If it is dropped
/// before that, whatever was there is untouched.
pub struct OutputFile {
    path: PathBuf,
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The draft and the file that it will replace. A device or a pipe is written directly.
    draft: Option<(TempPath, PathBuf)>,
}

impl OutputFile {
    /// Starts writing to `path`; `-` is standard output.
    pub fn create(path: &Path) -> anyhow::Result<OutputFile> {
        let existing = fs::metadata(path).ok();
        let (writer, draft): (Box<dyn Write + Send>, _) = if path == Path::new("-") {
            (Box::new(io::stdout()), None)
        } else if existing.as_ref().is_some_and(|it| !it.is_file())
            || path.starts_with("/dev/fd")
            || path.parent() == Some("/dev".as_ref())
        {
            (Box::new(File::options().append(true).open(path).about(path)?), None)
        } else {
            let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
            let folder = destination.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
            let draft = tempfile::Builder::new().prefix(".bpfv-").make_in(folder, |it| File::create_new(it));
            let (file, draft) =
                draft.map_err(|error| io::Error::from(error.kind())).about(path)?.into_parts();
            existing.map(|it| file.set_permissions(it.permissions())).transpose().about(path)?;
            (Box::new(file), Some((draft, destination)))
        };
        Ok(OutputFile { path: path.to_owned(), writer: BufWriter::new(writer), draft })
    }

    /// Puts the file in its place.
    pub fn finish(mut self) -> anyhow::Result<()> {
        self.writer.flush().about(&self.path)?;
        let persisted =
            self.draft.map(|(draft, destination)| draft.persist(destination).map_err(|it| it.error));
        persisted.transpose().map(drop).about(&self.path)
    }
}

impl Write for OutputFile {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.path.display()));
        self.writer.write(data).map_err(named)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Writes a whole [`OutputFile`].
pub fn write_file(path: &Path, data: &[u8]) -> anyhow::Result<()> {
    let mut file = OutputFile::create(path)?;
    file.write_all(data)?;
    file.finish()
}

/// The styles of a stream. All are plain unless it is a terminal that wants colour.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    /// An acceptance or an improvement.
    pub good: Style,
    /// A rejection or a regression.
    pub bad: Style,
    /// Something to look at.
    pub warning: Style,
    /// A heading.
    pub strong: Style,
    /// A detail.
    pub faint: Style,
}

impl Palette {
    /// The styles for `stream`.
    pub fn of(stream: &impl IsTerminal) -> Palette {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty());
        if refused || !stream.is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return Palette::default();
        }
        Palette {
            good: AnsiColor::Green.on_default(),
            bad: AnsiColor::Red.on_default().bold(),
            warning: AnsiColor::Yellow.on_default(),
            strong: Style::new().bold(),
            faint: Style::new().dimmed(),
        }
    }

    /// Whether there is any colour.
    pub fn is_coloured(&self) -> bool {
        !self.bad.is_plain()
    }
}

/// Rows of cells, printed in aligned columns. Each cell is made [`printable`].
pub struct Table {
    /// How many columns, from the first, are aligned to the left.
    left: usize,
    rows: Vec<Vec<(String, Style)>>,
}

impl Table {
    /// A table whose first `left` columns hold words and whose others hold numbers.
    pub fn new(left: usize, headings: impl IntoIterator<Item = impl Into<String>>, style: Style) -> Table {
        let mut table = Table { left, rows: Vec::new() };
        table.row(headings.into_iter().map(|heading| (heading.into(), style)));
        table
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = (String, Style)>) {
        self.rows
            .push(cells.into_iter().map(|(text, style)| (printable(&text).into_owned(), style)).collect());
    }

    /// Prints every row after `indent`.
    pub fn write(&self, out: &mut (impl Write + ?Sized), indent: &str) -> io::Result<()> {
        const WIDEST: usize = 80;
        let width = |column| {
            self.rows.iter().filter_map(|row| Some(row.get::<usize>(column)?.0.chars().count())).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(WIDEST)).collect();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, ((text, style), &width))| {
                let padding = " ".repeat(width.saturating_sub(text.chars().count()));
                let (before, after) = if column < self.left { ("", &*padding) } else { (&*padding, "") };
                format!("{before}{style}{text}{style:#}{after}")
            });
            writeln!(out, "{indent}{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_file_leaves_the_old_one_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_file(&path, b"old").unwrap();
        OutputFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
