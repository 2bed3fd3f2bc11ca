//! Clients for the servers that the operator administers.

pub mod authentik;
pub mod postgres;
