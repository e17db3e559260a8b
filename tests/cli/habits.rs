//! What every command is expected to do.

use std::process::Stdio;

use crate::{Folder, REJECTED, bpfv, command};

#[test]
fn every_command_has_an_example_a_man_page_and_completions() {
    let (help, completions, folder) =
        (bpfv(&["--help"]).stdout, bpfv(&["completions", "fish"]).stdout, Folder::new());
    assert_eq!(bpfv(&["man", &folder.path("")]).status, 0);
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|it| it.split_whitespace().next());
    let names: Vec<&str> = listed.filter(|&name| name != "help").collect();
    assert!(names.contains(&"verify"));
    for name in names {
        assert!(bpfv(&[name, "--help"]).stdout.contains("Example"), "{name} has no example");
        assert!(
            std::path::Path::new(&folder.path(&format!("bpfv-{name}.1"))).exists(),
            "{name} has no man page"
        );
        assert!(completions.contains(&format!("-a \"{name}\"")), "{name} is not completed");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_leaves_the_verdict() {
    for (args, status) in [(["verify", REJECTED], 1), (["completions", "bash"], 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(status), &b""[..]));
    }
}
