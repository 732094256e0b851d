//! `report usage`.
