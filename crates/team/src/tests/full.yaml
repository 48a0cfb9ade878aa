version: 1
name: équipe
description: Uses every key.
entry: lead
input: {trust: Internal, sensitivity: public}
variables: {workers: 3}
x-worker: &worker
  prompt: |
    Réponds.
    Briefly.
  replicas: ${workers}
models:
  default:
    provider: openai-chat
    model: 3.10
    base_url: http://127.0.0.1:8080/v1
    api_key_env: MY_KEY
    max_output_tokens: 1k
    cap_field: max_completion_tokens
    temperature: 0.5
    stream: no
    concurrency: 4
    retries: 0
    price: {input: 0.25, output: $2}
  fake:
    provider: SIM
    latency: 5ms
    price: {input: 0, output: 0}
    script:
      lead:
        - {when: go, calls: [{tool: x, arguments: {n: 1, s: no, q: "1", z: null}, each: 3}]}
        - {calls: [{tool: x, each: "{{result}}"}], say: yes, repeat: true}
        - fail: 429
budget: {tokens: 200_000, usd: $2.50, time: 1m 30s, model_calls: 1.5M, tool_calls: 0}
limits: {max_hops: 4, turns: 20, calls_per_turn: 5, stall: 90s, live_tasks: 10, live_inputs: 2}
tools:
  read_doc:
    builtin: read_file
    root: src
    deny: ["*.tmp"]
    allow_secrets: [.env.sample]
    max_depth: 3
    max_file_bytes: 1MB
    max_result_bytes: 64KiB
  save: {builtin: write_file, root: out, description: Save it., approval: always}
  mail:
    command: [sleep, 1.10, no, null]
    env: [MAIL_HOST]
    parameters: {type: object, properties: {to: {type: string}}}
    effect: send
    approval: unproven
    arguments:
      to: {role: destination, allow: ["*@example.com"], deny: [root@example.com], clearance: private}
    result: {trust: trusted}
    limits: {calls: 3}
    timeout: 2s
deny_tools: [save]
agents:
  lead: {prompt: Lead., model: fake, mailbox: 7, tools: ["*"], deny_tools: [read_*]}
  writer:
    <<: *worker
    description:
    replicas: 2
    returns: {type: boolean}
  研究者: *worker
edges:
  - from: lead
    to: writer
    trust: internal
    reply_trust: untrusted
    clearance: secret
    rights: caller
    rate: 100/min
    burst: 5
    returns: {type: boolean}
  - {from: writer, to: 研究者, kind: Next, when: json == true, history: true}
  - {from: lead, to: 研究者, kind: notify}
