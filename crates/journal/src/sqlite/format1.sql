CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- How many events it has, and which of them began its latest session.
    events INTEGER NOT NULL DEFAULT 0,
    session INTEGER NOT NULL DEFAULT 0,
    team TEXT NOT NULL DEFAULT '',
    -- Null until its latest session has ended.
    status TEXT,
    reason TEXT,
    started INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    inputs INTEGER NOT NULL DEFAULT 0,
    task TEXT NOT NULL DEFAULT '',
    principal TEXT,
    usage TEXT NOT NULL,
    simulated INTEGER NOT NULL DEFAULT 0,
    -- A receiver has the spans that its events before this number end.
    exported INTEGER NOT NULL DEFAULT 0,
    -- Of a run that a server started: its tenant, its idempotency key with a hash of the request, and
    -- the conversation that it belongs to.
    tenant TEXT,
    request TEXT,
    digest TEXT,
    thread TEXT
) STRICT;
CREATE INDEX runs_by_tenant ON runs (team, tenant, key) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_principal ON runs (team, tenant, principal, key) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_request ON runs (request) WHERE request IS NOT NULL;
CREATE INDEX runs_by_thread ON runs (thread) WHERE thread IS NOT NULL;
CREATE INDEX runs_cut_off ON runs (team) WHERE tenant IS NOT NULL AND (status IS NULL OR reason = 'shutdown');

-- What each tenant of a team has spent in the period of `per` milliseconds that began at `since`. Each
-- length that it has been served with keeps its count. The tenant '' is all of them together. Pruning
-- leaves it alone.
CREATE TABLE spend (
    team TEXT NOT NULL,
    tenant TEXT NOT NULL,
    per INTEGER NOT NULL,
    since INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    model_calls INTEGER NOT NULL DEFAULT 0,
    tool_calls INTEGER NOT NULL DEFAULT 0,
    nanos INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (team, tenant, per)
) STRICT, WITHOUT ROWID;

-- Consecutive events of one run as JSON Lines, from number `first` on, with their CRC-32.
CREATE TABLE events (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    first INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    lines TEXT NOT NULL,
    UNIQUE (run, first)
) STRICT;

-- Messages as JSON Lines, which follow those of `parent`, with the SHA-256 of all together. The line of an
-- event that carries them starts with this key and a space.
CREATE TABLE conversations (key INTEGER PRIMARY KEY, parent INTEGER, hash BLOB NOT NULL UNIQUE, lines TEXT NOT NULL) STRICT;
CREATE TABLE conversation_uses (run INTEGER NOT NULL, conversation INTEGER NOT NULL, PRIMARY KEY (run, conversation)) STRICT, WITHOUT ROWID;

-- `state` is held, answered (handed in, and not yet used), decided, expired or withdrawn.
CREATE TABLE approvals (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run INTEGER NOT NULL,
    state TEXT NOT NULL,
    answer TEXT,
    request TEXT NOT NULL,
    -- Whether a webhook has been told of it.
    announced INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX approvals_by_state ON approvals (state, run);

-- Each label that was written to a file or a store: four times its trust, plus its sensitivity.
CREATE TABLE labels (label INTEGER NOT NULL, place TEXT NOT NULL, PRIMARY KEY (label, place)) STRICT, WITHOUT ROWID;

-- Each version of each memory. The newest of an entry that has not been rolled back is the one that stands.
CREATE TABLE memories (
    number INTEGER PRIMARY KEY,
    entry TEXT NOT NULL,
    shelf TEXT NOT NULL,
    key TEXT NOT NULL,
    -- The run that wrote it and its call, if no person did.
    run TEXT,
    call TEXT,
    version TEXT NOT NULL,
    rolled_back INTEGER,
    UNIQUE (run, call)
) STRICT;
CREATE INDEX memories_by_shelf ON memories (shelf, key);
