//! What bpfv and its agent in the command tell each other, and the memory that they lay out alike.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bpfv_loader::Settings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::program::Setup;
use crate::shared::{Block, Memory};
use crate::stacks::{Collector, Mapping};
use crate::{Error, Programs, Selection, Skipped, StackSource};

/// Holds the descriptors of the socket and the shared file, as `3,4`. Its presence wakes the agent.
pub(super) const VARIABLE: &str = "BPFV_TRACE_AGENT";

/// What to do in the command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Count and time calls.
    Profile,
    /// Run an object's programs.
    Object(ObjectFile),
    /// Record allocations, at up to this many distinct addresses.
    Leaks(u32),
}

/// A BPF object, and what is set in it before it is loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectFile {
    /// The file's name.
    pub name: String,
    /// Its contents.
    pub data: Vec<u8>,
    /// A glob for the programs to attach.
    pub programs: Option<String>,
    /// Values for global variables, each `NAME=VALUE`.
    pub globals: Vec<String>,
    /// Capacities for maps.
    pub max_entries: Vec<(String, u32)>,
}

impl ObjectFile {
    pub(super) fn open(&self, setup: Setup) -> Result<Programs, Error> {
        let globals = self
            .globals
            .iter()
            .map(|global| global.parse())
            .collect::<Result<_, _>>()
            .map_err(Error::object)?;
        Programs::open(
            &self.name,
            self.data.clone(),
            &Settings { globals, max_entries: self.max_entries.clone() },
            setup,
        )
    }
}

/// Everything that the agent is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// What to do.
    pub task: Task,
    /// On which functions.
    pub selection: Selection,
    /// Where stack traces come from.
    pub stacks: StackSource,
    /// Whether to collect what a flame graph needs.
    pub weighs_stacks: bool,
}

/// What the agent says once everything is attached.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Started {
    pub mappings: Vec<Mapping>,
    /// What a profile's counters stand for.
    pub names: Vec<String>,
    pub attached: usize,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<String>,
}

pub(super) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    socket.write_all(&(text.len() as u64).to_ne_bytes())?;
    socket.write_all(&text)
}

pub(super) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> io::Result<T> {
    let (mut len, mut text) = ([0; 8], Vec::new());
    socket.read_exact(&mut len)?;
    socket.take(u64::from_ne_bytes(len)).read_to_end(&mut text)?;
    Ok(serde_json::from_slice(&text)?)
}

/// The blocks that every task begins with.
pub(super) struct Common {
    pub missed_calls: Block,
    /// How many threads have run hooks, not counting those that took over from another.
    pub seats: Block,
    /// The files that are loaded at exit: a length, and then that many words of JSON.
    mappings: Block,
    pub stacks: Arc<Collector>,
}

impl Common {
    pub fn new(memory: &mut Memory, request: &Request) -> Result<Self, Error> {
        Ok(Self {
            missed_calls: memory.block(1)?,
            seats: memory.block(1)?,
            mappings: memory.block(1 << 17)?,
            stacks: Collector::new(memory, request.stacks)?.into(),
        })
    }

    pub fn setup(&self, memory: Memory, request: &Request, is_initialised: bool) -> Setup {
        let weighs_stacks = request.weighs_stacks && matches!(request.task, Task::Object(_));
        Setup { memory, stacks: self.stacks.clone(), is_initialised, weighs_stacks }
    }

    pub fn publish_mappings(&self) {
        let mut text = serde_json::to_vec(&Mapping::all()).unwrap_or_default();
        text.resize(text.len().next_multiple_of(8), b' ');
        let words = text.as_chunks().0;
        self.mappings[1..]
            .iter()
            .zip(words)
            .for_each(|(place, &word)| place.store(u64::from_ne_bytes(word), Relaxed));
        self.mappings[0].store(words.len() as u64, Release);
    }

    /// None, if the command did not get as far as publishing them.
    pub fn mappings(&self) -> Vec<Mapping> {
        let words = self.mappings[1..].iter().take(self.mappings[0].load(Acquire) as usize);
        serde_json::from_slice(&words.flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect::<Vec<_>>())
            .unwrap_or_default()
    }
}
