//! Whose work a call was, as it is stored.

use std::collections::BTreeMap;

use super::binary::Encode;

/// The default says nothing, and loses every merge.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attribution {
    /// How much this report knows. Of two reports of one call, the higher wins whole.
    pub rank: u16,
    pub dimensions: BTreeMap<&'static str, String>,
    pub attributes: BTreeMap<String, String>,
}

impl Attribution {
    pub fn dimension(&self, name: &str) -> &str {
        self.dimensions.get(name).map_or("", String::as_str)
    }

    pub fn bytes(&self) -> usize {
        let dimensions = self.dimensions.iter().map(|(name, value)| name.len() + value.len());
        dimensions.chain(self.attributes.iter().map(|(key, value)| key.len() + value.len())).sum()
    }
}

impl Encode for Attribution {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.rank, &self.dimensions, &self.attributes).encode(out);
    }
}
