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
    exported INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Consecutive events of one run as JSON Lines, from number `first` on, with their CRC-32.
CREATE TABLE events (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    first INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    lines TEXT NOT NULL,
    UNIQUE (run, first)
) STRICT;

-- `state` is held, answered (handed in, and not yet used), decided, expired or withdrawn.
CREATE TABLE approvals (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run INTEGER NOT NULL,
    state TEXT NOT NULL,
    answer TEXT,
    request TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_by_state ON approvals (state, run);

-- Each label that was written to a file or a store: four times its trust, plus its sensitivity.
CREATE TABLE labels (label INTEGER NOT NULL, place TEXT NOT NULL, PRIMARY KEY (label, place)) STRICT, WITHOUT ROWID;
