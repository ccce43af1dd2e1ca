//! Charges a service for bytes that wait in the resolver, in its own memory or in the kernel's.

use std::sync::Arc;

use super::{
    quota::{Permit, ServiceQuota},
    refusal::Refusal,
};

/// The unit of the quota. A buffer that fits in one page is free, so ordinary requests use none.
pub const PAGE: usize = 16 << 10;

/// The charge for one buffer, which ends when this is dropped.
pub struct BufferCharge {
    pages: Arc<ServiceQuota>,
    paid: Vec<Permit>,
}

impl BufferCharge {
    /// A charge of nothing against `pages`.
    pub fn new(pages: &Arc<ServiceQuota>) -> Self {
        Self {
            pages: pages.clone(),
            paid: Vec::new(),
        }
    }

    /// Raises or lowers the charge to `bytes`. Nothing is charged if the quota does not cover them.
    pub fn set(&mut self, bytes: usize) -> Result<(), Refusal> {
        let due = if bytes > PAGE {
            bytes.div_ceil(PAGE)
        } else {
            0
        };
        self.paid.truncate(due);
        while self.paid.len() < due {
            let Some(page) = self.pages.take(usize::MAX) else {
                self.paid.clear();
                return Err(Refusal::Full);
            };
            self.paid.push(page);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resolver::quota::Quota;

    #[test]
    fn the_charge_follows_the_buffer_and_one_page_is_free() {
        let quota = Quota::new(8);
        let mut charge = BufferCharge::new(&quota.share());
        for (bytes, result, pages) in [
            (PAGE * 3 + 1, Ok(()), 4),
            (PAGE + 1, Ok(()), 2),
            (PAGE * 5, Err(Refusal::Full), 0),
            (PAGE, Ok(()), 0),
        ] {
            assert_eq!(charge.set(bytes), result);
            assert_eq!(quota.used(), pages);
        }
    }
}
