//! A damaged, copied or vanished ledger is noticed, and mended.
