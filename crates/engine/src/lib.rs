//! Runs of a Remuda team: the agent loop, delegation and approvals.
