//! Remuda's actors, mailboxes and router.
