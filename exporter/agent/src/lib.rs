//! Records an agent's model calls in a tokenledger ledger.
