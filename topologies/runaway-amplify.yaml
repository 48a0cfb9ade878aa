# A runaway: two desks amplify each other. Each answers any notice with two of its own.
#
#   remuda run topologies/runaway-amplify.yaml "The ferry is late"
#
# The traffic doubles at each hop, and no two notices are alike, so neither the hop limit nor the
# suppression of duplicates ends it in time. Look for the stop by `limits.messages`, with exit code 3
# and about 2% of the budget spent. The model is simulated. The cycle is meant, and `check` warns of it.
version: 1
name: runaway-amplify
entry: harbour

agents:
  harbour: {prompt: Tell the bridge of every notice and of what follows from it.}
  bridge: {prompt: Tell the harbour of every notice and of what follows from it.}

edges:
  - {from: harbour, to: bridge, kind: notify}
  - {from: bridge, to: harbour, kind: notify}

budget: {tokens: 1M}
limits:
  max_hops: 30
  messages: 12    # for one agent and one input

models:
  default:
    provider: sim
    latency: 30ms
    max_output_tokens: 128
    script:
      harbour:
        - calls: [{tool: notify_bridge, each: 2, arguments: {task: "Re {{item}}: {{task}}"}}]
        - say: "[simulated] The bridge is told."
      bridge:
        - calls: [{tool: notify_harbour, each: 2, arguments: {task: "Re {{item}}: {{task}}"}}]
        - say: "[simulated] The harbour is told."
