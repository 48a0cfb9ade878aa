//! Remuda's ledger: reserve, settle, void.
