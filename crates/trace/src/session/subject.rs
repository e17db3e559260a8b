//! What a session traces, and how it begins and ends: a command with its descendants, or one running process.

use std::ffi::{OsStr, OsString};
use std::fs::TryLockError;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use super::protocol::{Common, Message, Order};
use super::remote::{self, Standstill};
use super::signals::{self, Forwarding};
use super::{POLL, Request, Session, command};
use crate::Error;

/// How long an agent's thread may take to say that it has begun.
const ARRIVAL: Duration = Duration::from_secs(10);

pub(super) enum Subject {
    Command {
        child: Child,
        _forwarding: Forwarding,
        /// Whether to go on until all of its descendants have ended.
        waits: bool,
    },
    /// The command has ended with this status, and the session lasts while its descendants do.
    Descendants(ExitStatus),
    Ended(ExitStatus),
    Process(Visit),
    Gone,
}

pub(super) struct Visit {
    ignores_seccomp: bool,
    /// The number of the agent, once it has begun.
    program: Option<u64>,
    entered: Instant,
    is_leaving: bool,
    has_left: bool,
    standstill: Option<Standstill>,
}

impl Subject {
    /// Does what the agent in the process `pid` asks for.
    pub fn hear(&mut self, common: &Common, (pid, program): (u32, u64), message: &Message) {
        let Self::Process(visit) = self else { return };
        let answer = |done: std::io::Result<(Vec<usize>, Vec<u64>)>| {
            common.orders.send(&(
                program,
                done.map_or(Order::Failed, |(stacks, registers)| Order::Done(stacks, registers)),
            ));
        };
        match message {
            Message::Began(_) => visit.program = Some(program),
            Message::Overwrite(detours, writes) => {
                answer(remote::overwrite(pid, detours, writes).map(|()| Default::default()))
            }
            Message::Hold(spared) => answer(
                Standstill::of(pid, Some(*spared))
                    .map(|standstill| visit.standstill.insert(standstill).roots()),
            ),
            Message::Scanned(_) => visit.standstill = None,
            Message::Left | Message::Refused(_) => visit.has_left = true,
            Message::Covered(_) | Message::Unfollowed(..) => {}
        }
    }
}

impl Session {
    /// Starts a command. On an error, none of its code has run. If the session `waits`, it lasts until the command's
    /// last descendant has ended.
    pub fn start(
        request: &Request,
        name: &OsStr,
        arguments: &[OsString],
        waits: bool,
    ) -> Result<Self, Error> {
        let (mut session, mut forwarding) = (Self::new(request, 0)?, Forwarding::prepare());
        let mut child = command::spawn(name, arguments, &session.briefing.agent, session.address)?;
        session.pid = child.id();
        forwarding.begin(child.id());
        let began = Instant::now();
        loop {
            let status = child.try_wait().map_err(Error::system)?;
            session.receive();
            match (&session.start, status) {
                (Some(Ok(())), _) => break,
                (Some(Err(error)), _) => {
                    return Err(child.wait().map_or_else(Error::system, |_| error.clone()));
                }
                (None, Some(status)) => {
                    return Err(Error::Command(format!(
                        "{} ended before it could be traced ({status})",
                        name.display()
                    )));
                }
                // Waking costs processor time, and a large program takes long to survey.
                (None, None) => std::thread::sleep((began.elapsed() / 64).clamp(POLL, 8 * POLL)),
            }
        }
        session.subject = Subject::Command { child, _forwarding: forwarding, waits };
        Ok(session)
    }

    /// Attaches to a running process, until [`Session::stop`] or an interrupt. On an error, nothing is attached.
    pub fn attach(request: &Request, pid: u32, ignores_seccomp: bool) -> Result<Self, Error> {
        let mut session = Self::new(request, pid)?;
        signals::note_interrupts();
        session.enter(ignores_seccomp)?;
        while session.start.is_none() {
            let is_over = session.advance()?;
            session.receive();
            if is_over && session.start.is_none() {
                return Err(Error::Command(format!("process {pid} ended before it could be traced")));
            }
            std::thread::sleep(POLL / 4);
        }
        session.start.clone().transpose().map(|_| session)
    }

    fn enter(&mut self, ignores_seccomp: bool) -> Result<(), Error> {
        remote::check(self.pid, self.address, ignores_seccomp)?;
        remote::enter(self.pid, self.address)?;
        let (entered, is_leaving, has_left) = (Instant::now(), false, false);
        self.subject = Subject::Process(Visit {
            ignores_seccomp,
            program: None,
            entered,
            is_leaving,
            has_left,
            standstill: None,
        });
        Ok(())
    }

    /// Begins to detach from a process. The session runs on until that is done.
    pub fn stop(&mut self) {
        if let Subject::Process(Visit { program: Some(program), is_leaving: is_leaving @ false, .. }) =
            &mut self.subject
        {
            self.common.orders.send(&(*program, Order::Leave));
            *is_leaving = true;
        }
    }

    /// The command's status, once it has ended.
    pub fn status(&self) -> Option<ExitStatus> {
        if let Subject::Descendants(status) | Subject::Ended(status) = self.subject {
            Some(status)
        } else {
            None
        }
    }

    /// Whether any process has an agent's memory.
    fn is_leased(&self) -> bool {
        matches!(self.file.try_lock().map(|()| self.file.unlock()), Err(TryLockError::WouldBlock))
    }

    /// Sees what has become of the subject, and says whether the session is over.
    pub(super) fn advance(&mut self) -> Result<bool, Error> {
        match &mut self.subject {
            Subject::Command { child, waits, .. } => match (child.try_wait().map_err(Error::system)?, *waits)
            {
                (None, _) => {}
                (Some(status), true) => {
                    self.subject = Subject::Descendants(status);
                    signals::note_interrupts();
                }
                (Some(status), false) => {
                    self.end_command(status);
                    self.has_left_running = self.stays_leased(6);
                }
            },
            &mut Subject::Descendants(status) => {
                // A process has no agent for a moment while it executes another program.
                if signals::is_interrupted() || !(0..20).any(|attempt| self.is_leased_after(attempt)) {
                    self.end_command(status);
                    self.has_left_running = self.is_leased();
                }
            }
            Subject::Process(_) => self.advance_visit()?,
            Subject::Ended(_) | Subject::Gone => {}
        }
        Ok(matches!(self.subject, Subject::Ended(_) | Subject::Gone))
    }

    fn end_command(&mut self, status: ExitStatus) {
        (self.subject, self.end) = (Subject::Ended(status), Some(crate::profile::Moment::now()));
    }

    fn is_leased_after(&self, attempt: u64) -> bool {
        std::thread::sleep(Duration::from_millis(attempt * 2));
        self.is_leased()
    }

    /// Children that nobody waited for may be about to end too.
    fn stays_leased(&self, attempts: u64) -> bool {
        (0..attempts).all(|attempt| self.is_leased_after(attempt * attempt))
    }

    fn advance_visit(&mut self) -> Result<(), Error> {
        let is_leased = self.is_leased();
        let had_begun = matches!(self.subject, Subject::Process(Visit { program: Some(_), .. }));
        self.receive();
        let Subject::Process(visit) = &self.subject else { return Ok(()) };
        if visit.has_left || !is_leased && remote::has_ended(self.pid) {
            self.subject = Subject::Gone;
        } else if had_begun && !is_leased {
            // It has executed another program, or is ending.
            let ignores_seccomp =
                (!visit.is_leaving && self.start.is_some()).then_some(visit.ignores_seccomp);
            self.subject = Subject::Gone;
            let executable = std::fs::read_link(format!("/proc/{}/exe", self.pid));
            if let (Some(ignores_seccomp), Ok(executable)) = (ignores_seccomp, executable)
                && let Err(error) = self.enter(ignores_seccomp)
            {
                self.findings.add_untraced(executable.display().to_string(), error.to_string());
            }
        } else if visit.program.is_none() && visit.entered.elapsed() > ARRIVAL {
            return Err(Error::Command(format!(
                "process {} cannot start a thread, or open bpfv's memory",
                self.pid
            )));
        } else if signals::is_interrupted() {
            self.stop();
        }
        Ok(())
    }
}
