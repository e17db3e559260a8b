//! Any text as the contents of maps: what is saved is JSON, and loads to the same contents.

#![no_main]

use bpfv_fuzz::maps::{runtime, saved};
use bpfv_runtime::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let first = runtime();
    // After an error the maps hold the entries before it, which must be saved as well as any.
    let _ = json::load(&first, &String::from_utf8_lossy(input));
    let document = saved(&first);
    assert!(serde_json::from_str::<serde_json::Value>(&document).is_ok(), "not JSON: {document}");

    let second = runtime();
    json::load(&second, &document).unwrap_or_else(|error| panic!("{error}: {document}"));
    assert_eq!(saved(&second), document);
});
