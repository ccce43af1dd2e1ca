//! The names of the controller, and of its finalizer, labels and annotations.

/// The controller's name, which is also its field manager.
pub const NAME: &str = "deployment-splitter";
/// The finalizer of splits and roots.
pub const FINALIZER: &str = "quintet.dev/deployment-splitter";
/// The field manager that sets a copy's `replicas` alone.
pub const SCALE_MANAGER: &str = "deployment-splitter-handover";
/// Follows a SyncTarget's name in the name of its kubeconfig Secret.
pub const KUBECONFIG_SUFFIX: &str = "-kubeconfig";
/// The namespace in a member in which `join` makes the hub's account.
pub const MEMBER_NAMESPACE: &str = "quintet-member";
/// The key of the kubeconfig in that Secret.
pub const KUBECONFIG_KEY: &str = "value";

/// On a Deployment in the hub: the label that makes the Deployment a root.
pub const ROOT_LABEL: &str = "quintet.dev/split";
/// On what `join` makes in a member: the label that names the hub's account.
pub const ACCOUNT_LABEL: &str = "quintet.dev/account";
/// On a leaf: the label that names its root.
pub const OWNED_BY_LABEL: &str = "kcp.dev/owned-by";
/// On a leaf, followed by a SyncTarget's name: the label that assigns the leaf to that member.
pub const STATE_LABEL_PREFIX: &str = "state.workload.kcp.dev/";

/// On a SyncTarget: the member's namespaces in which the controller may write.
pub const NAMESPACES_ANNOTATION: &str = "quintet.dev/namespaces";
/// On a SyncTarget: the ClusterProfile that it was made from, as `namespace/name`.
pub const PROFILE_ANNOTATION: &str = "quintet.dev/cluster-profile";
/// On a SyncTarget: what `join` has made in the member, as a [`super::target::Joined`].
pub const JOINED_ANNOTATION: &str = "quintet.dev/joined";
/// On a kubeconfig Secret: when its token was issued, by the hub's clock. The controller renews
/// only the tokens that have this.
pub const TOKEN_ISSUED_ANNOTATION: &str = "quintet.dev/token-issued";
/// On an object in the hub: it is never copied to a member.
pub const HUB_ONLY_ANNOTATION: &str = "quintet.dev/hub-only";
/// On a split or a root: the SyncTargets whose copies the controller is to forget, because it can
/// no longer remove them.
pub const ABANDON_ANNOTATION: &str = "quintet.dev/abandon";
/// On a split: the `replicas` that the controller filled in. While the two are equal, the user has
/// chosen no total.
pub const DEFAULTED_REPLICAS_ANNOTATION: &str = "quintet.dev/defaulted-replicas";
/// On a leaf: its [`super::leaf::LeafRecord`].
pub const PLACEMENT_ANNOTATION: &str = "quintet.dev/placement";
/// On a copy or a leaf: the revision that it was made from.
pub const TEMPLATE_HASH_ANNOTATION: &str = "quintet.dev/template-hash";
/// On a copy: the replicas that the controller requested, which the member's admission may have
/// changed.
pub const ORDERED_REPLICAS_ANNOTATION: &str = "quintet.dev/ordered-replicas";
/// On a copy: the SyncTarget through which the copy was made.
pub const TARGET_ANNOTATION: &str = "quintet.dev/target";
/// On a copy: the dependencies that its pods may use. A dependency that no copy lists is deleted.
pub const USES_ANNOTATION: &str = "quintet.dev/uses";
/// On a copy: the versions of dependencies that no other workload may replace.
pub const HOLDS_ANNOTATION: &str = "quintet.dev/holds";
/// On a dependency: it differs from the hub's object, for this member.
pub const ADJUSTED_ANNOTATION: &str = "quintet.dev/adjusted";
/// On a copy: the controller has handed its `replicas` over to the member's autoscaler.
pub const AUTOSCALED_ANNOTATION: &str = "quintet.dev/member-autoscaling";
/// On a copy, followed by a hub's identity: that hub's claim. The value is the time of the claim,
/// or [`CLAIM_REFUSED`].
pub const CLAIM_ANNOTATION_PREFIX: &str = "claim.quintet.dev/";
/// The value of a claim that the copy's own hub has refused.
pub const CLAIM_REFUSED: &str = "refused";
