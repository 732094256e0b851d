//! A list that grows a block at a time. A vector would hold two copies of itself as it doubled.

use std::ops::{Index, IndexMut};

const BLOCK: usize = 1024;

pub(super) struct Blocks<T>(Vec<Vec<T>>);

impl<T> Blocks<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * BLOCK + last.len())
    }

    pub(super) fn push(&mut self, item: T) {
        if self.len().is_multiple_of(BLOCK) {
            self.0.push(Vec::with_capacity(BLOCK));
        }
        let last = self.0.len() - 1;
        self.0[last].push(item);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}

impl<T> Index<usize> for Blocks<T> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        &self.0[at / BLOCK][at % BLOCK]
    }
}

impl<T> IndexMut<usize> for Blocks<T> {
    fn index_mut(&mut self, at: usize) -> &mut T {
        &mut self.0[at / BLOCK][at % BLOCK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_would() {
        let mut list = Blocks::new();
        for at in 0..3 * BLOCK {
            assert_eq!(list.len(), at);
            list.push(0);
            list[at] = at;
        }
        assert!(list.iter().copied().eq(0..3 * BLOCK) && list[BLOCK] == BLOCK);
    }
}
