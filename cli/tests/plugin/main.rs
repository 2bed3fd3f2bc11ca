//! The built plugin against a stand-in for the API server, for the faults that a real cluster does not show on demand.
#![cfg(target_os = "linux")]

mod api_server;
mod commands;
mod nodes;
mod objects;
mod streams;

#[track_caller]
fn assert_ends((status, output): (i32, String), expected: i32, parts: &[&str]) {
    assert!(status == expected && parts.iter().all(|part| output.contains(part)), "status {status} after: {output}");
}
