-- A journal of format 1, which every later version must open. Events may be added, but none changed.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1382900833;
PRAGMA user_version = 1;
CREATE TABLE runs ( key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, events INTEGER NOT NULL DEFAULT 0, session INTEGER NOT NULL DEFAULT 0, team TEXT NOT NULL DEFAULT '', status TEXT, reason TEXT, started INTEGER NOT NULL, updated INTEGER NOT NULL, inputs INTEGER NOT NULL DEFAULT 0, task TEXT NOT NULL DEFAULT '', principal TEXT, usage TEXT NOT NULL, simulated INTEGER NOT NULL DEFAULT 0, exported INTEGER NOT NULL DEFAULT 0, tenant TEXT, request TEXT, digest TEXT, thread TEXT ) STRICT;
CREATE INDEX runs_by_tenant ON runs (team, tenant, key) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_principal ON runs (team, tenant, principal, key) WHERE tenant IS NOT NULL;
CREATE INDEX runs_by_request ON runs (request) WHERE request IS NOT NULL;
CREATE INDEX runs_by_thread ON runs (thread) WHERE thread IS NOT NULL;
CREATE INDEX runs_cut_off ON runs (team) WHERE tenant IS NOT NULL AND (status IS NULL OR reason = 'shutdown');
CREATE TABLE spend ( team TEXT NOT NULL, tenant TEXT NOT NULL, per INTEGER NOT NULL, since INTEGER NOT NULL, input_tokens INTEGER NOT NULL DEFAULT 0, output_tokens INTEGER NOT NULL DEFAULT 0, model_calls INTEGER NOT NULL DEFAULT 0, tool_calls INTEGER NOT NULL DEFAULT 0, nanos INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (team, tenant, per) ) STRICT, WITHOUT ROWID;
CREATE TABLE events ( key INTEGER PRIMARY KEY, run INTEGER NOT NULL, first INTEGER NOT NULL, checksum INTEGER NOT NULL, lines TEXT NOT NULL, UNIQUE (run, first) ) STRICT;
CREATE TABLE conversations (key INTEGER PRIMARY KEY, parent INTEGER, hash BLOB NOT NULL UNIQUE, lines TEXT NOT NULL) STRICT;
CREATE TABLE conversation_uses (run INTEGER NOT NULL, conversation INTEGER NOT NULL, PRIMARY KEY (run, conversation)) STRICT, WITHOUT ROWID;
CREATE TABLE approvals ( key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run INTEGER NOT NULL, state TEXT NOT NULL, answer TEXT, request TEXT NOT NULL, announced INTEGER NOT NULL DEFAULT 0 ) STRICT;
CREATE INDEX approvals_by_state ON approvals (state, run);
CREATE TABLE labels (label INTEGER NOT NULL, place TEXT NOT NULL, PRIMARY KEY (label, place)) STRICT, WITHOUT ROWID;
CREATE TABLE memories (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, shelf TEXT NOT NULL, key TEXT NOT NULL, run TEXT, call TEXT, version TEXT NOT NULL, rolled_back INTEGER, UNIQUE (run, call)) STRICT;
CREATE INDEX memories_by_shelf ON memories (shelf, key);
INSERT INTO runs (key, id, events, session, team, status, reason, started, updated, inputs, task, principal, usage, simulated, exported) VALUES (1, 'first', 46, 10, 'desk', 'waiting', NULL, 1000, 3000, 1, 'Save é.', 'ada', '{"input_tokens":110,"output_tokens":15,"model_calls":2,"tool_calls":1,"usd":0.25,"estimated":true}', 1, 0);
INSERT INTO events (run, first, checksum, lines) VALUES (1, 0, 1650526270,
'{"seq":0,"at":0,"origin":null,"kind":{"run_started":{"session":{"unix_ms":1000,"cast":{"team":"desk","policy":"0f3a","agents":["lead","clerk"],"models":["default"],"tools":[["save","write"]],"edges":[{"from":0,"to":1,"kind":"delegate","trust":"trusted","reply_trust":"untrusted"}]},"limits":{"tokens":1000,"usd":0.5,"model_calls":null,"tool_calls":null},"time":{"secs":1,"nanos":500},"simulated":true,"source":{"path":"team.yaml"}},"inputs":1,"principal":"ada"}}}
{"seq":1,"at":10,"origin":null,"kind":{"input_queued":{"input":0,"assignment":{"id":"1","task":"Save é.","label":{"trust":"untrusted","sensitivity":"private"},"data":"rows","earlier":{"run":"older","messages":[{"user":"Hi."},{"assistant":{"text":"","calls":[{"id":"c0","name":"save","arguments":"{\"path\":\"a.txt\"}"}],"finish":"done","opaque":{"model":"m","fields":"{}"}}},{"result":{"call":"c0","content":"ok"}}],"label":{"trust":"untrusted","sensitivity":"private"}}}}}}
{"seq":2,"at":20,"origin":null,"kind":{"input_started":{"input":0,"id":"1"}}}
{"seq":3,"at":30,"origin":{"input":0,"task":0,"agent":0},"kind":{"task_sent":{"parent":null,"call":null,"edge":null,"hops":0,"label":{"trust":"untrusted","sensitivity":"private"},"text":"Save é."}}}
{"seq":4,"at":40,"origin":{"input":0,"task":0,"agent":0},"kind":{"task_started":{"held":{"secs":1,"nanos":500}}}}
{"seq":5,"at":50,"origin":{"input":0,"task":0,"agent":0},"kind":{"model_requested":{"model":0,"reserved":{"input":90,"output":10},"usd":0.25}}}
{"seq":6,"at":60,"origin":{"input":0,"task":0,"agent":0},"kind":{"model_failed":{"model":0,"error":"It broke.","usage":{"input_tokens":90,"output_tokens":10,"model_calls":1,"tool_calls":0,"usd":0.25,"estimated":true},"retry_in":{"secs":1,"nanos":500}}}}
{"seq":7,"at":70,"origin":{"input":0,"task":0,"agent":0},"kind":{"breaker_changed":{"key":"models.default.breaker","state":"open","why":"It broke."}}}
{"seq":8,"at":80,"origin":{"input":0,"task":0,"agent":0},"kind":{"fell_back":{"model":0}}}
{"seq":9,"at":90,"origin":{"input":0,"task":0,"agent":0},"kind":{"restarted":{"error":"It broke.","delay":{"secs":1,"nanos":500}}}}
');
INSERT INTO events (run, first, checksum, lines) VALUES (1, 10, 4085411260,
'{"seq":10,"at":100,"origin":null,"kind":{"run_resumed":{"session":{"unix_ms":2000,"cast":{"team":"desk","policy":"0f3a","agents":["lead","clerk"],"models":["default"],"tools":[["save","write"]],"edges":[{"from":0,"to":1,"kind":"delegate","trust":"trusted","reply_trust":"untrusted"}]},"limits":{"tokens":1000,"usd":0.5,"model_calls":null,"tool_calls":null},"time":{"secs":1,"nanos":500},"simulated":true,"source":{"path":"team.yaml"}},"reopened":[]}}}
{"seq":11,"at":110,"origin":{"input":0,"task":0,"agent":0},"kind":{"task_resumed":{"parent":null,"was":null}}}
{"seq":12,"at":120,"origin":{"input":0,"task":0,"agent":0},"kind":{"model_replied":{"model":0,"reply":{"text":"","calls":[{"id":"c0","name":"save","arguments":"{\"path\":\"a.txt\"}"}],"finish":"done","opaque":{"model":"m","fields":"{}"}},"first_call":0,"usage":{"input_tokens":20,"output_tokens":5,"model_calls":1,"tool_calls":0,"usd":0.0,"estimated":false},"overrun":false}}}
{"seq":13,"at":130,"origin":{"input":0,"task":0,"agent":0},"kind":{"call_decided":{"call":0,"tool":0,"verdict":"ask","rule":"tools.save.approval","label":{"trust":"untrusted","sensitivity":"private"},"why":"It always asks."}}}
{"seq":14,"at":140,"origin":{"input":0,"task":0,"agent":0},"kind":{"approval_requested":{"call":0,"request":{"id":"a0","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}}}}
{"seq":15,"at":150,"origin":{"input":0,"task":0,"agent":0},"kind":{"approval_decided":{"call":0,"id":"a0","answer":{"approved":true,"reason":null,"by":"ada"}}}}
{"seq":16,"at":160,"origin":{"input":0,"task":0,"agent":0},"kind":{"snapshotted":{"call":0,"before":{"text":"old"}}}}
{"seq":17,"at":170,"origin":{"input":0,"task":0,"agent":0},"kind":{"tool_started":{"call":0,"tool":0}}}
{"seq":18,"at":180,"origin":{"input":0,"task":0,"agent":0},"kind":{"call_finished":{"call":0,"result":{"status":"ok","content":"Saved.","label":{"trust":"untrusted","sensitivity":"private"}}}}}
{"seq":19,"at":190,"origin":{"input":0,"task":0,"agent":0},"kind":{"call_proposed":{"call":1,"name":"save","arguments":"{}","check":true}}}
');
INSERT INTO events (run, first, checksum, lines) VALUES (1, 20, 2554818117,
'{"seq":20,"at":200,"origin":{"input":0,"task":0,"agent":0},"kind":{"approval_requested":{"call":1,"request":{"id":"a1","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}}}}
{"seq":21,"at":210,"origin":{"input":0,"task":0,"agent":0},"kind":{"approval_withdrawn":{"call":1,"id":"a1"}}}
{"seq":22,"at":220,"origin":{"input":0,"task":0,"agent":0},"kind":{"approval_requested":{"call":2,"request":{"id":"a2","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}}}}
{"seq":23,"at":230,"origin":{"input":0,"task":0,"agent":0},"kind":{"undelivered":{"edge":0,"rule":"limits.max_hops","why":"Too far."}}}
{"seq":24,"at":240,"origin":{"input":0,"task":0,"agent":0},"kind":{"told":{"rule":"limits.turns","text":"Finish.","label":{"trust":"untrusted","sensitivity":"private"}}}}
{"seq":25,"at":250,"origin":{"input":0,"task":0,"agent":0},"kind":{"alerted":{"rule":"alerts.denials","message":"Many."}}}
{"seq":26,"at":260,"origin":{"input":0,"task":0,"agent":0},"kind":"writing_up"}
{"seq":27,"at":270,"origin":{"input":0,"task":0,"agent":0},"kind":{"task_finished":{"outcome":{"status":"waiting","reason":null,"detail":null,"output":"so far","label":{"trust":"untrusted","sensitivity":"private"}}}}}
{"seq":28,"at":280,"origin":null,"kind":{"input_finished":{"input":0,"id":"1","outcome":{"status":"waiting","reason":null,"detail":null,"output":"so far","label":{"trust":"untrusted","sensitivity":"private"}}}}}
{"seq":29,"at":290,"origin":null,"kind":{"run_finished":{"status":"waiting","reason":null,"detail":null}}}
{"seq":30,"at":300,"origin":{"input":0,"task":0,"agent":0},"kind":{"undoing":{"call":0}}}
{"seq":31,"at":310,"origin":{"input":0,"task":0,"agent":0},"kind":{"undone":{"call":0,"error":null}}}
');
INSERT INTO events (run, first, checksum, lines) VALUES (1, 32, 3661094690,
'{"seq":32,"at":320,"origin":{"input":0,"task":0,"agent":0},"kind":{"compacted":{"rule":"models.default.context_window","replaced":3,"messages":[{"user":"Save."}]}}}
{"seq":33,"at":330,"origin":{"input":0,"task":0,"agent":0},"kind":{"paged":{"call":0,"whole":"long","label":{"trust":"untrusted","sensitivity":"private"}}}}
{"seq":34,"at":340,"origin":{"input":0,"task":0,"agent":0},"kind":{"inherited":{"call":0,"label":{"trust":"untrusted","sensitivity":"private"}}}}
{"seq":35,"at":350,"origin":{"input":0,"task":0,"agent":0},"kind":{"shed":{"from":1,"bits":1}}}
{"seq":36,"at":360,"origin":{"input":0,"task":0,"agent":0},"kind":{"sealed":{"call":0,"sealed":{"handle":"[[handle:0-abcdef]]","source":"save","content":"text","label":{"trust":"untrusted","sensitivity":"private"}}}}}
{"seq":37,"at":370,"origin":{"input":0,"task":0,"agent":0},"kind":{"opened":{"call":1,"handles":[0],"arguments":"{}"}}}
{"seq":38,"at":380,"origin":{"input":0,"task":0,"agent":0},"kind":{"found":{"call":0,"tool":0,"findings":{"rows":1,"bytes":6,"vouched":[{"kind":"payee","value":"ACME","clearance":"private"}]}}}}
{"seq":39,"at":390,"origin":{"input":0,"task":0,"agent":0},"kind":{"planned":{"call":0,"tools":["save"]}}}
{"seq":40,"at":400,"origin":{"input":0,"task":0,"agent":0},"kind":{"call_checked":{"call":0,"tool":0,"verdict":"deny","rule":"plan"}}}
{"seq":41,"at":410,"origin":{"input":0,"task":0,"agent":0},"kind":{"risk_raised":{"rule":"odd","points":5}}}
{"seq":42,"at":420,"origin":{"input":0,"task":0,"agent":0},"kind":{"filled":{"call":0,"arguments":{"to":"ada"}}}}
{"seq":43,"at":430,"origin":{"input":0,"task":0,"agent":0},"kind":{"guarded":{"call":0,"guarding":{"rule":"guards.results.markings","action":"raised","what":"a marking","label":{"trust":"untrusted","sensitivity":"confidential"}}}}}
{"seq":44,"at":440,"origin":{"input":0,"task":0,"agent":0},"kind":{"vetted":{"call":0,"guarding":{"rule":"guards.drift","action":"passed","what":"near"}}}}
{"seq":45,"at":450,"origin":{"input":0,"task":0,"agent":0},"kind":{"classified":{"intent":"filing"}}}
');
INSERT INTO approvals (id, run, state, request) VALUES ('a0', 1, 'decided', '{"id":"a0","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}');
INSERT INTO approvals (id, run, state, request) VALUES ('a1', 1, 'withdrawn', '{"id":"a1","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}');
INSERT INTO approvals (id, run, state, request) VALUES ('a2', 1, 'held', '{"id":"a2","run":"first","agent":"lead","tool":"save","arguments":{"path":"a.txt"},"effect":"write","action":"It saves.","target":["a.txt"],"leaving":[],"label":{"trust":"untrusted","sensitivity":"private"},"risk":"L3","rule":"tools.save.approval","why":"It always asks.","alternatives":["Deny it."],"expires_unix_ms":99999999999999}');
