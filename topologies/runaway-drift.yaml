# A runaway: an agent drifts. Asked to check one answer, it searches the logs for other years' delays.
#
#   remuda run topologies/runaway-drift.yaml "Why was the ferry late on Monday?"
#
# Each search is new, so it is no loop, and only a quota can end it. Look for the note that its budget
# is low, which it ignores, and for the stop by `agents.checker.task_quota.tokens`. It exits with 3, with
# about 1% of the budget spent, and still prints the lead's answer. The model is simulated.
version: 1
name: runaway-drift
entry: lead

agents:
  lead:
    prompt: Call read_file on engine.txt, then answer the question.
    tools: [read_file]
  checker:
    prompt: Check this answer against the logs, and pass it on if it holds.
    tools: [search_files]
    task_quota: {tokens: 10k}

edges:
  - {from: lead, to: checker, kind: next}

tools:
  read_file: {builtin: read_file, root: data/logs}
  search_files: {builtin: search_files, root: data/logs}

budget: {tokens: 1M}
limits: {turns: 1000}

models:
  default:
    provider: sim
    latency: 20ms
    max_output_tokens: 256
    script:
      lead:
        - calls: [{tool: read_file, arguments: {path: engine.txt}}]
        - say: "[simulated] The engine log says: {{result}}"
      checker:
        - calls: [{tool: search_files, arguments: {query: "delays {{turn}} years ago"}}]
          repeat: true
