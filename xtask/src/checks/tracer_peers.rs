//! The tracer on real programs, beside what their clients, ltrace and valgrind count.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde::Deserialize;
use xshell::{Shell, cmd};

use crate::{host, tables};

const QUERIES: &str = "import sqlite3
db = sqlite3.connect(':memory:')
db.execute('create table t (n)')
db.executemany('insert into t values (?)', [(n,) for n in range(300)])
print(sum(n for n, in db.execute('select n from t where n % 3')))
";

/// Commands for a shell. Each must allocate alike from one run to the next.
const LEAKERS: [&str; 6] = [
    "/usr/bin/git diff --no-index queries.py /dev/null",
    "/usr/bin/git log -3 --stat",
    "/usr/bin/python3 queries.py",
    "sqlite3 :memory: 'select sum(value) from generate_series(1, 5000)'",
    "/usr/bin/perl -e 'my %h = map { $_ => [1 .. $_] } 1 .. 50; print scalar %h'",
    "./lost",
];

#[derive(Deserialize)]
struct Row {
    calls: Option<u64>,
    bytes: Option<u64>,
    state: Option<String>,
}

fn calls(report: &str) -> Result<u64> {
    Ok(tables::json_lines::<Row>(report)?.iter().filter_map(|row| row.calls).sum())
}

pub fn run(rounds: u32) -> Result<()> {
    host::need_packages(&["gcc", "git", "ltrace", "perl", "python3", "redis-server", "sqlite3", "valgrind"])?;
    let (sh, bpfv) = (host::shell()?, host::bpfv()?);
    let scratch = sh.create_temp_dir()?;
    sh.change_dir(scratch.path());
    sh.write_file("queries.py", QUERIES)?;
    late_library(&sh, &bpfv)?;
    lost_bytes(&sh, &bpfv)?;
    redis(&sh, &bpfv, rounds)
}

/// Python loads SQLite when it is imported.
fn late_library(sh: &Shell, bpfv: &Path) -> Result<()> {
    cmd!(sh, "ltrace -c -L -x sqlite3_step -o ltrace /usr/bin/python3 queries.py").quiet().read()?;
    let summary = sh.read_file("ltrace")?;
    let theirs: u64 =
        Regex::new(r"(\d+) sqlite3_step")?.captures(&summary).context("ltrace saw no call")?[1].parse()?;
    for command in
        [&["/usr/bin/python3", "queries.py"][..], &["sh", "-c", "env /usr/bin/python3 queries.py; true"]]
    {
        cmd!(sh, "{bpfv} trace -f sqlite3_step --format json -o report -- {command...}").quiet().read()?;
        let ours = calls(&sh.read_file("report")?)?;
        println!("{}: {ours} calls of sqlite3_step, and {theirs} by ltrace", command.join(" "));
        ensure!(ours == theirs, "the counts differ");
    }
    Ok(())
}

fn lost_bytes(sh: &Shell, bpfv: &Path) -> Result<()> {
    let source = host::root().join("tests/trace/programs/lost.c");
    cmd!(sh, "cc -O2 -g -pthread {source} -o lost").quiet().run()?;
    let commit =
        "git init -q . && git add queries.py && git -c user.name=a -c user.email=a@example.com commit -qm a";
    cmd!(sh, "sh -ec {commit}").quiet().run()?;
    let (sums, mut different) = (Regex::new(r"(?:definitely|indirectly) lost: ([\d,]+)")?, Vec::new());
    for command in LEAKERS {
        let run = |tool: &str| {
            cmd!(sh, "sh -c").arg(format!("{tool} {command}")).arg(bpfv).ignore_status().output()
        };
        let summary =
            String::from_utf8(run("valgrind --leak-check=full --aspace-minaddr=0x200000000")?.stderr)?;
        ensure!(summary.contains("HEAP SUMMARY"), "valgrind has failed:\n{summary}");
        let theirs: u64 =
            sums.captures_iter(&summary).filter_map(|sum| sum[1].replace(',', "").parse::<u64>().ok()).sum();
        sh.remove_path("report")?;
        run("\"$0\" trace --leaks --no-children --format json -o report --")?;
        let rows = tables::json_lines::<Row>(&sh.read_file("report")?)?;
        let lost = rows.iter().filter(|row| row.state.as_deref() != Some("reachable"));
        let ours: u64 = lost.filter_map(|row| row.bytes).sum();
        println!("{command}: {ours} bytes are lost, and {theirs} by valgrind");
        different.extend((ours != theirs).then_some(command));
    }
    ensure!(different.is_empty(), "these differ: {}", different.join("; "));
    Ok(())
}

/// A process that is killed when this is dropped.
struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: SocketAddr) -> Result<Self> {
        let attempt = |_| {
            TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok()
        };
        let stream = (0..1000).find_map(attempt).context("the server does not listen")?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self(BufReader::new(stream)))
    }

    fn expect(&mut self, request: &str, reply: &str) -> Result<()> {
        self.0.get_mut().write_all(format!("{request}\r\n").as_bytes())?;
        let mut got = vec![0; reply.len()];
        self.0.read_exact(&mut got).context(request.to_owned())?;
        ensure!(got == reply.as_bytes(), "{request} is answered with {:?}", String::from_utf8_lossy(&got));
        Ok(())
    }

    /// Makes requests that allocate and free until it `is_done`, and returns how many.
    fn load(mut self, is_done: &AtomicBool) -> Result<u64> {
        let mut count = 0;
        while !is_done.load(Relaxed) {
            count += 1;
            let value = "x".repeat(1 + count as usize % 500);
            self.expect("INCR count", &format!(":{count}\r\n"))?;
            self.expect(&format!("RPUSH list {value}"), ":1\r\n")?;
            self.expect("LPOP list", &format!("${}\r\n{value}\r\n", value.len()))?;
        }
        Ok(3 * count)
    }
}

/// Attaches again and again to a server under load. Every reply and every count must be right.
fn redis(sh: &Shell, bpfv: &Path, rounds: u32) -> Result<()> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let (port, empty) = (address.port().to_string(), "");
    let server = cmd!(sh, "redis-server --bind 127.0.0.1 --port {port} --save {empty} --dir .");
    let server = Killed(Command::from(server).stdout(Stdio::null()).spawn()?);
    let (mut client, loader, is_done) =
        (Client::connect(address)?, Client::connect(address)?, AtomicBool::new(false));
    let pid = server.0.id().to_string();
    let mut round = |number: u32| {
        let (is_profile, requests) = (number % 10 != 9, 1 + u64::from(number) % 50);
        let task: &[&str] = if is_profile { &["-f", "echoCommand", "-f", "*Command"] } else { &["--leaks"] };
        let mut tracer =
            Command::from(cmd!(sh, "{bpfv} trace --pid {pid} {task...} --format json -o report"));
        let mut tracer = Killed(tracer.stderr(Stdio::piped()).spawn()?);
        let mut notes = BufReader::new(tracer.0.stderr.take().context("it is piped")?).lines();
        let first = notes.next().context("bpfv says nothing")??;
        ensure!(first.contains("attached"), "{first}");
        (0..requests).try_for_each(|_| client.expect("ECHO hello", "$5\r\nhello\r\n"))?;
        cmd!(sh, "sh -c").arg(format!("kill -INT {}", tracer.0.id())).quiet().run()?;
        let notes: Vec<_> = notes.collect();
        ensure!(tracer.0.wait()?.success(), "bpfv has failed: {notes:?}");
        let report = sh.read_file("report")?;
        let counted = calls(report.lines().find(|line| line.contains("\"echoCommand\"")).unwrap_or(""))?;
        ensure!(!is_profile || counted == requests, "{counted} calls are counted for {requests} requests");
        Ok(())
    };
    let (outcome, replies) = std::thread::scope(|scope| {
        let load = scope.spawn(|| loader.load(&is_done));
        let outcome =
            (0..rounds).try_for_each(|number| round(number).with_context(|| format!("round {number}")));
        is_done.store(true, Relaxed);
        (outcome, load.join().expect("it does not panic"))
    });
    println!("redis: {} other replies were right", replies?);
    outcome.inspect(|()| println!("redis: {rounds} rounds of attaching, and every count was right"))
}
