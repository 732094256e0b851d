//! What a run cannot deliver.
