//! The commands of `kubectl homelab`.
