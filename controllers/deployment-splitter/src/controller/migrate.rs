//! Takes over from kcp's splitter.

use quintet::{
    children::Children,
    meta::{Key, Meta, Owner},
    outcome::Result,
};

/// Adopts the leaf at `key` if kcp's splitter made it, which shows in an owner reference to `root`.
pub async fn adopt_kcp_leaf(leaves: &Children, root: &Owner, key: &Key) -> Result<()> {
    if leaves.cache().get(key)?.is_none() {
        let is_of_root = |leaf: &Meta| {
            leaf.owner_references
                .iter()
                .any(|owner| owner.uid == root.uid)
        };
        leaves.adopt(root, key, is_of_root).await?;
    }
    Ok(())
}
