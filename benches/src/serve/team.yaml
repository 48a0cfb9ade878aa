# Each run takes five seconds of simulated replies, has 200 KB of events, and one side effect.
version: 1
name: bench
entry: lead
variables: {text: null}
models:
  default:
    provider: sim
    latency: 1s
    concurrency: 100000
    max_output_tokens: 8192
    script:
      lead:
        - calls: [{tool: delegate_to_worker, each: 3, arguments: {task: "Part {{item}}"}}]
        - say: "Sending."
          calls: [{tool: post, arguments: {to: a@example.com}}]
        - say: Done.
      worker:
        - calls: [{tool: look, arguments: {path: notes.txt}}]
        - say: "${text}"
tools:
  look: {builtin: read_file, root: data}
  post:
    command: [sh, -c, 'echo "$REMUDA_IDEMPOTENCY_KEY" >> effects; sleep 0.2']
    description: Has an effect, and then takes a moment to say so.
    parameters: {type: object, properties: {to: {type: string}}, required: [to]}
    effect: send
    approval: unproven
    arguments: {to: {role: destination, allow: ["*@example.com"]}}
agents:
  lead: {prompt: Lead., tools: [post], replicas: 100000}
  worker: {prompt: Work., tools: [look], replicas: 100000}
edges: [{from: lead, to: worker}]
