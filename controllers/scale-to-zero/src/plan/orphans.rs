//! Whether the children of an ElastiService are orphans, which are deleted.

use quintet::outcome::Result;

/// What the caches show of one ElastiService. The cache of a child's kind may be unreadable.
pub struct Cached {
    pub owner_exists: bool,
    pub has_slices: Result<bool>,
    pub has_policies: Result<bool>,
}

/// Whether the caches show children without their ElastiService. Only then is the ElastiService
/// read from the server.
pub fn caches_show_orphans(cached: Cached) -> Result<bool> {
    if cached.owner_exists {
        return Ok(false);
    }
    Ok(cached.has_slices? || cached.has_policies?)
}

/// Whether a live read confirms that the ElastiService has gone. A cache can lag behind a new
/// ElastiService, and a read that failed proves nothing.
pub fn server_confirms_orphans(owner_exists: Result<bool>) -> Result<bool> {
    Ok(!owner_exists?)
}

#[cfg(test)]
mod tests {
    use quintet::outcome::{CommonReason, Error};

    use super::*;

    fn failure() -> Error {
        Error::retry(CommonReason::ApiError, "")
    }

    #[test]
    fn the_caches_show_orphans_only_if_they_have_a_child_and_no_owner() {
        let show = |owner_exists, has_slices, has_policies| {
            caches_show_orphans(Cached {
                owner_exists,
                has_slices,
                has_policies,
            })
        };
        assert_eq!(show(false, Ok(true), Ok(false)), Ok(true));
        assert_eq!(show(false, Ok(false), Ok(true)), Ok(true));
        assert_eq!(show(false, Ok(false), Ok(false)), Ok(false));
        assert_eq!(show(true, Ok(true), Ok(true)), Ok(false));
        assert_eq!(show(true, Ok(false), Err(failure())), Ok(false));
        assert!(show(false, Ok(false), Err(failure())).is_err());
    }

    #[test]
    fn nothing_is_deleted_unless_the_server_says_that_the_owner_has_gone() {
        assert_eq!(server_confirms_orphans(Ok(false)), Ok(true));
        assert_eq!(server_confirms_orphans(Ok(true)), Ok(false));
        assert!(server_confirms_orphans(Err(failure())).is_err());
    }
}
