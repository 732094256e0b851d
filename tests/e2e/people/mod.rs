//! A team's people: their figures, who may see them, and deleting one.

mod claims;
mod company;
mod deleting;
mod figures;
mod sight;
