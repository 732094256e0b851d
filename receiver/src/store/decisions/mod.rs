//! What owners decided about the ledger's rows.
